import asyncio
import shutil

import pytest
from starlette.exceptions import HTTPException

from tfregress.errors import DataError
from tfregress.serve.budget import Budget
from tfregress.serve.records import answer_records
from tfregress.serve.watcher import Watcher

pytestmark = pytest.mark.slow


def states(statuses):
    return [(each["version"], each["state"], each["status"]["error_code"]) for each in statuses]


def test_older_versions_load_on_demand_and_few_stay(matrix_model, tmp_path, monkeypatch):
    monkeypatch.setattr("tfregress.serve.watcher.MAX_OLDER", 2)
    monkeypatch.setattr("tfregress.serve.watcher.POLL_SECONDS", 0.01)
    for name in ("001", "2", "3", "4", "6"):
        shutil.copytree(matrix_model, tmp_path / name)
    (tmp_path / "4/saved_model.pb").write_bytes(b"damaged")
    (tmp_path / "3/run.json").unlink()

    async def use(watcher):
        one, again = await asyncio.gather(watcher.version(1), watcher.version(1))
        assert one is again
        two = await watcher.version(2)
        assert (one.number, two.number, (await watcher.version(None)).number) == (1, 2, 6)
        assert await watcher.version(1) is one
        foreign = await watcher.version(3)
        assert await watcher.version(1) is one
        assert await watcher.version(2) is not two
        with pytest.raises(DataError, match=r"not fitted to a table.* Use :predict"):
            await answer_records(foreign, b"[]", Budget().share(), None)

        assert states(await watcher.statuses(4)) == [("4", "END", "UNKNOWN")]
        for number, reason in [(4, "Cannot serve"), (5, "The versions are 6, 3, 2, 1.")]:
            with pytest.raises(HTTPException, match=f"404.*{reason}"):
                await watcher.version(number)

        shutil.rmtree(tmp_path / "2")
        watching = asyncio.create_task(watcher.watch())
        while (await watcher.statuses(2))[0]["state"] == "AVAILABLE":
            await asyncio.sleep(0.01)
        watching.cancel()
        assert states(await watcher.statuses(None)) == [
            ("6", "AVAILABLE", "OK"),
            ("4", "END", "UNKNOWN"),
            ("3", "AVAILABLE", "OK"),
            ("2", "END", "OK"),
            ("1", "AVAILABLE", "OK"),
        ]

    asyncio.run(asyncio.wait_for(use(Watcher(tmp_path)), 120))
