import contextlib
import io

import pytest

from tosa_deploy.npu import vela


@pytest.fixture
def quick_vela(monkeypatch):
    """Vela in this process, which saves its start-up. Tests of options and failures start the real one."""
    from ethosu.vela.vela import main

    def run(self, folder):
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                main([*self._options, "--output-dir", str(folder), str(folder / "part.tosa")])
        except RuntimeError as error:
            raise vela.Refused(f"Vela says: {error}") from None

    monkeypatch.setattr(vela.Vela, "_run", run)
