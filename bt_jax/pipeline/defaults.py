"""Every setting that a config has. A file in configs/ starts from these and changes some."""

from ml_collections.config_dict import ConfigDict, create, placeholder


def base_config() -> ConfigDict:
    config = ConfigDict()
    config.seed = 0
    config.data = create(
        path=placeholder(str),  # Class folders, a zip, a manifest or tfds:NAME. None: phantoms.
        split="grouped",  # Or "published", leaks included, or "folds".
        split_seed=0,
        test_fraction=0.2,  # Used where the data has no test set that can be kept.
        validation_fraction=0.2,  # Of the rows that are not for testing.
        n_folds=5,
        n_repeats=1,  # Rounds of folds, each dealt afresh.
        series=placeholder(str),  # Which DICOM series to take, where a folder has several.
        skip_unreadable=False,
        n_phantoms=1600,
    )
    config.extractors = "cnn"  # "cnn", "backbone", "lesion", "texture", or several with commas.
    config.cnn = create(
        network="paper",  # Paper A's, or "residual", which needs a size that 16 divides.
        size=128,
        tap="dense",  # The features that the output layer reads, or "conv" for the last whole map.
        conv_dropout=0.1,
        dense_dropout=0.5,
        standardise=True,  # Each image to mean 0 and deviation 1. Otherwise it runs from 0 to 1.
    )
    config.train = create(
        epochs=30,
        batch_size=32,
        optimiser="adamw",  # Or "muon", for the convolutions, with AdamW for the rest.
        learning_rate=1e-3,
        schedule="one_cycle",  # Or "constant".
        weight_decay=0.05,
        label_smoothing=0.1,
        feed="tf.data",  # Or "device", which augments there and needs no TensorFlow.
    )
    config.augment = create(
        rotation=10.0,  # Degrees.
        shift=0.05,  # A share of the side.
        shear=0.0,  # Degrees.
        zoom=0.1,
        flip=True,  # The residual network then also sees each image's mirror as it predicts.
        contrast=0.0,  # The spread of log gamma, for the cnn and for fine-tuning a backbone.
        graded=False,  # Each image gets a random share of these ranges, so most change little.
    )
    config.backbone = create(
        name="dinov2",  # The others are in docs/backbones.md.
        weights=placeholder(str),  # A folder, a name on Hugging Face, or "random". None: the usual.
        size=224,
        tuned=0.0,  # The share of its blocks that are fine-tuned, from the end. 0 is frozen.
        learning_rate=3e-5,  # For fine-tuning. The head is trained first, at `train.learning_rate`.
    )
    config.lesion = create(
        weights="facebook/dinov2-small",  # A DINOv2 on Hugging Face, or a folder that holds one.
        layers=(6, 8),  # The blocks whose tokens are read. Later ones are never run.
        size=384,  # Of the whole slice, before the head is cut out of it.
        picture_size=224,  # What the backbone sees: a head, or a close-up.
        healthy="",  # The class with no lesion, or "-" for none. By default, one like "notumor".
        altered=8000,  # Augmented pictures, shared out among the images: from 1 to 16 for each.
        restyled=0.5,  # The share of those whose contrast is changed.
        grafted=0.6,  # The share of a healthy image's that are given a lesion.
        width=64,
        dropout=0.3,
    )
    config.texture = create(size=128, families="glcm,hog,lbp,tamura", levels=32, dense=False)
    config.selection = create(
        name="none",  # Or "igwo". All but the next are IGWOSelector's: see docs/selection.md.
        most_rows=6000,  # Of more, it sees a sample: KNN's time grows with the square of the rows.
        per_family=False,
        filter="mutual_information",
        keep_fraction=0.5,
        optimiser="gwo",
        transfer="centred",
        fitness="knn",
        n_wolves=20,
        n_iter=50,
        k_features=200,
        n_folds=5,
        balance=False,
        size_weight=0.01,
    )
    config.classifier = create(
        # Several, with commas between, make a vote. "knn:glcm+lbp" reads those families alone.
        members="xgboost",
        n_folds=3,
    )
    config.trust = create(
        coverage=0.9,  # How often a prediction set must hold the true class.
        conformal_groups=100,  # The most validation groups kept for the sets, and never over half.
        deletion_images=15,  # Test images whose explanations are tested. Each costs ten passes.
    )
    # Each grid holds the point that the papers print.
    config.grids = create(
        xgboost=create(
            n_estimators=(50, 100, 300),
            learning_rate=(0.01, 0.1),
            max_depth=(3, 6),
            colsample_bytree=(1.0,),
            max_features=(2048,),  # Of a wider table, the columns that best part the classes.
        ),
        knn=create(n_neighbors=(3, 5, 9, 15), weights=("uniform",)),
        random_forest=create(n_estimators=(50, 200), min_samples_leaf=(1,)),
        naive_bayes=create(var_smoothing=(1e-9, 1e-2, 1.0)),
        ann=create(learning_rate=(1e-3, 1e-2), epochs=(20,), batch_size=(32,)),
        svm=create(kernel=("linear", "rbf"), C=(0.1, 1.0, 10.0)),
        decision_tree=create(criterion=("entropy",), max_depth=(5, 10, 20)),
        catboost=create(n_estimators=(100,), learning_rate=(0.01, 0.1)),
        softmax=create(),
    )
    return config.lock()
