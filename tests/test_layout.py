import subprocess
import sys


def test_no_import_runs_up_the_layout(root):
    """The layers, and the few forwards that may cross them, are in pyproject.toml."""
    program = "from importlinter.cli import lint_imports; raise SystemExit(lint_imports(no_cache=True))"
    done = subprocess.run([sys.executable, "-c", program], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Imports run one way KEPT" in done.stdout
