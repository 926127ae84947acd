import pytest
import tzlocal

from turnkeeper.config.zones import local_zone, zone


@pytest.mark.parametrize("value", ["Asia/Tokyo", ":Asia/Tokyo", "/usr/share/zoneinfo/Asia/Tokyo", "asia/tokyo"])
def test_the_homes_tz_variable_names_the_zone(value):
    assert local_zone({"TZ": value}) == "Asia/Tokyo"


def test_a_tz_variable_that_names_no_zone_means_utc():
    assert local_zone({"TZ": "nowhere"}) == "UTC"


def test_without_the_variable_the_machines_zone_is_used():
    assert local_zone({}) == zone(tzlocal.get_localzone_name() or "UTC").key
