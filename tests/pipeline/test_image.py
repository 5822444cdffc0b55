"""The image, built and run by buildah. Run with `make test-image`."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.pipeline.test_docker import IMAGE, with_docker
from tests.pipeline.test_harness import executable

pytestmark = pytest.mark.image
STRANGER = 54321
NAME = f"ctrlcot-test-{os.getpid()}"
KEYRING = Path("/usr/share/keyrings/ubuntu-archive-keyring.gpg")


@pytest.fixture
def base():
    given = os.environ.get("BASE")
    needed = ["buildah"] if given else ["buildah", "debootstrap", "micromamba"]
    if os.geteuid() or not all(map(shutil.which, needed)) or not (given or KEYRING.exists()):
        pytest.fail("this needs root and the programs that docs/image.md lists", pytrace=False)
    try:
        if not given:
            subprocess.run([IMAGE / "base.sh", f"{NAME}-base"], check=True)
        yield given or f"{NAME}-base"
    finally:
        for image in (NAME, f"{NAME}-base"):
            subprocess.run(["buildah", "rmi", image], capture_output=True)


def test_a_user_with_no_account_and_no_network_finishes_table1_in_the_image(base, new, tmp_path, taught, tiny_pruner):
    # The backbone is laid out as in the hub's cache, and is named by a link, so that links lead to links.
    far = tmp_path / "far, away"
    shutil.copytree(taught, far / "blobs")
    (far / "snapshots/main").mkdir(parents=True)
    for file in taught.iterdir():
        (far / "snapshots/main" / file.name).symlink_to(f"../../blobs/{file.name}")
    (tmp_path / "backbone").symlink_to(far / "snapshots/main")
    shutil.copytree(tiny_pruner.name, far / "pruner")
    (new / "pruner").symlink_to(far / "pruner")
    for file in (far / "blobs/tokenizer_config.json", far / "pruner/tokenizer_config.json"):
        # transformers 5 saves a name for the class that the image's transformers 4 does not know.
        file.write_text(file.read_text().replace("TokenizersBackend", "PreTrainedTokenizerFast"))
    shutil.move(new / "data", far / "data")
    (new / "data").symlink_to(f"../{far.name}/data")
    new.edit("experiment.lpd", pruner={"model": "pruner", "watch": "pruner"})
    for owner in ("lpd", "runs.mine"):
        new.edit(f"experiment.{owner}", backbone=dict.fromkeys(["model", "watch"], str(tmp_path / "backbone")))
    for folder in ("hub", "cache"):
        (tmp_path / folder).mkdir()

    # buildah needs root, so the stranger is the caller only as far as `id` tells.
    executable(with_docker(new), "id", f"echo {STRANGER}")
    new.environment |= {"STAND_IN_BASE": base, "CTRLCOT_CACHE_DIR": str(tmp_path / "cache")}
    new.environment |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": "*"}
    subprocess.run(["chown", "-hR", f"{STRANGER}:{STRANGER}", tmp_path], check=True)
    output = new.run("make", "-j2", "docker-table1", f"IMAGE={NAME}")

    assert "| CtrlCoT " in output and "Traceback" not in output
    assert (new / "metrics/table1.json").stat().st_uid == STRANGER
    assert new.work("train_bcr")["tokens_trained"] > 0 and list((tmp_path / "cache").glob("v*/adapters/*/adapter"))
    packages = new.json("artifacts/train_bcr/mine/manifest.json")["packages"]
    assert (packages["torch"], packages["vllm"]) == ("2.5.1+cu124", "0.7.3"), "the base's own PyTorch must stay"
