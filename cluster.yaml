# A Ray cluster of GPUs on AWS, for sweeps. It costs money until `ray down cluster.yaml`.
# Fill in the three values in capitals, and see docs/sweeps.md.
cluster_name: bt-jax
max_workers: 8
idle_timeout_minutes: 5
auth_mode: token

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  # The head has a GPU too, so that a sweep sees what a trial's share is before workers start.
  head:
    resources: {CPU: 8, GPU: 1}
    node_config: &machine
      InstanceType: g6.2xlarge
      # Ubuntu 24.04 with NVIDIA's driver, such as the Deep Learning Base GPU image.
      ImageId: IMAGE_ID
      # It must admit SSH from you, all traffic from itself, and nothing else. Give the file
      # system's mount targets the same group.
      SecurityGroupIds: [SECURITY_GROUP_ID]
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, Encrypted: true}
  worker:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 8, GPU: 1}
    node_config:
      <<: *machine
      InstanceMarketOptions: {MarketType: spot}  # A lost trial resumes on another node.

# Only the code is sent, so no run or scan in this folder leaves your machine.
file_mounts:
  ~/bt_jax/.python-version: .python-version
  ~/bt_jax/bt_jax: bt_jax
  ~/bt_jax/configs: configs
  ~/bt_jax/constraints.txt: constraints.txt
  ~/bt_jax/pyproject.toml: pyproject.toml
  ~/bt_jax/README.md: README.md
  ~/bt_jax/setup.py: setup.py
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - sudo apt-get update -qq && sudo apt-get install -y -qq nfs-common pipx
  # An EFS file system holds the data and the sweeps' folders.
  - >-
    mountpoint -q /mnt/shared || (sudo mkdir -p /mnt/shared &&
    sudo mount -t nfs4 -o nfsvers=4.1 FILE_SYSTEM_ID.efs.us-west-2.amazonaws.com:/ /mnt/shared &&
    sudo chown ubuntu /mnt/shared)
  - cd ~/bt_jax && pipx run uv venv --seed --allow-existing ~/venv  # It fetches our Python.
  - cd ~/bt_jax && ~/venv/bin/pip install -q -c constraints.txt -e '.[all,cuda]' 'ray[default]' boto3
  - >-
    grep -q venv/bin ~/.bashrc || echo 'export PATH=~/venv/bin:$PATH RAY_AUTH_MODE=token
    RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9' >> ~/.bashrc

# With usage reports off, `ray start` still sends one to say so. The URL above keeps it at home.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --disable-usage-stats --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
