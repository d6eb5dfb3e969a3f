import numpy as np
import pytest

from tests.problems import houses


@pytest.fixture(scope="package")
def sales(tmp_path_factory):
    """A table in three uneven files, sorted by its target, with a town that only the last has."""
    rng = np.random.default_rng(3)
    frame, price = houses(rng, 3000)
    frame = frame.assign(
        dear=np.where(price + rng.normal(0, 60, 3000) > 350, "yes", "no"), price=price
    )
    frame = frame.sort_values(["dear", "price"], ignore_index=True)
    frame.loc[2990:, "town"], frame.loc[::50, "area"] = "Ayr", np.nan
    folder = tmp_path_factory.mktemp("sales")
    files = [folder / "a.csv", folder / "b.parquet", folder / "c.csv"]
    frame[:2000].to_csv(files[0], index=False)
    frame[2000:2900].to_parquet(files[1], row_group_size=200)
    frame[2900:].iloc[:, ::-1].to_csv(files[2], index=False)
    return frame, files
