"""The backbones that a config can name."""

from typing import NamedTuple

DINOV2 = "dinov2"


class Architecture(NamedTuple):
    weights: str  # Its usual weights on Hugging Face.
    keras: str = ""  # Its name in `keras.applications`.
    timm: str = ""
    smallest: int = 32  # Image side.
    epsilon: float = 1e-5  # Of timm's batch norm.


ARCHITECTURES = {
    DINOV2: Architecture("facebook/dinov2-small", smallest=28),
    "densenet121": Architecture("timm/densenet121.ra_in1k", "DenseNet121", "densenet121"),
    "efficientnet_b0": Architecture(
        "timm/efficientnet_b0.ra_in1k", "EfficientNetB0", "efficientnet_b0"
    ),
    "efficientnet_b5": Architecture(
        "timm/efficientnet_b5.sw_in12k_ft_in1k", "EfficientNetB5", "efficientnet_b5"
    ),
    "inception_v3": Architecture(
        "timm/inception_v3.tv_in1k", "InceptionV3", "inception_v3", smallest=75, epsilon=1e-3
    ),
    "mobilenet_v2": Architecture("timm/mobilenetv2_100.ra_in1k", "MobileNetV2", "mobilenetv2_100"),
    "resnet50": Architecture("timm/resnet50.a1_in1k", "ResNet50", "resnet50"),
    "vgg19": Architecture("timm/vgg19.tv_in1k", "VGG19", "vgg19"),
    "xception": Architecture("timm/legacy_xception.tf_in1k", "Xception", "legacy_xception"),
}
