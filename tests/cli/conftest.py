import pytest
from click.testing import CliRunner
from PIL import Image

from fewatoms.cli import main
from tests.scenes import noisy_bytes


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command in a folder that holds noisy.png, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(noisy_bytes(96, 112, 3)).save("noisy.png")

    def invoke(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke
