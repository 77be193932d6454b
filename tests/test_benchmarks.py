import json
import subprocess
import sys

from tests.commands import ROOT


def test_benchmarks_record_ours_beside_a_peer(tmp_path):
    names = ["boosting", "texture", "igwo", "lime"]
    command = [sys.executable, "-m", "benchmarks", *names, "--quick", f"--output={tmp_path}"]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    results = json.loads((tmp_path / "results.json").read_text())
    ran = [one for one in results["timings"] if one["seconds"]]
    ours = {one["work"] for one in ran if one["by"].startswith("bt_jax")}
    assert len(ours) >= len(names)
    assert ours == {one["work"] for one in ran if not one["by"].startswith("bt_jax")}
    assert results["machine"]["jax"] and (tmp_path / "results.png").exists()
