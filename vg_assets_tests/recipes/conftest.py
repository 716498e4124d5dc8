import pytest

from vg_assets.recipes.wan.stand_ins import write_image_encoder
from vg_assets_tests.stand_ins import write_pipeline


@pytest.fixture(scope="session")
def pipelines(tmp_path_factory):
    from vg_assets.recipes.ltx import stand_ins

    found = {
        family: write_pipeline(tmp_path_factory.mktemp(family), family)
        for family in ("cogvideox", "wan", "wan_5b", "ltx")
    }
    found["wan i2v"] = write_image_encoder(write_pipeline(tmp_path_factory.mktemp("i2v"), "wan"))
    found["ltx 2.0"] = stand_ins.write_pipeline(tmp_path_factory.mktemp("first"), first_version=True)
    return found
