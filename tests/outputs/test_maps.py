import math
from itertools import combinations

import pytest
import shapely

from leafscout.geo.earth import Plane
from leafscout.outputs.maps import Mark, Shape, draw_maps
from testkit.flight import HEMISPHERES, lat_lon

HOME = HEMISPHERES["north-east"]


def marks(points, origin=HOME):
    return [Mark(*lat_lon(origin, *point), str(number)) for number, point in enumerate(points, 1)]


@pytest.mark.parametrize("origin", HEMISPHERES.values(), ids=HEMISPHERES)
@pytest.mark.parametrize("far_m", [400, 2500, 80_000])
def test_a_far_mark_gets_its_own_map_and_leaves_the_field_its_size(origin, far_m):
    field = [(east, north) for east in (-10, 0, 10) for north in (0, 10)]
    main, other = draw_maps(marks([(far_m, 0), *field], origin))
    assert (len(main.pins), len(other.pins)) == (6, 1)
    assert main.size_m[0] < 30
    assert main.pins[0].at_pct[0] < 50 < main.pins[0].at_pct[1]


def test_a_far_picture_with_no_mark_is_only_counted():
    shapes = [shapely.box(0, 0, 50, 30), shapely.box(2000, 0, 2002, 2)]
    track = Shape(Plane(*HOME), shapely.LineString([(2001, 1), (2001, 1.01)]), "track")
    (only,) = draw_maps(marks([(1, 1)]), [Shape(Plane(*HOME), shapely.MultiPolygon(shapes), "area"), track])
    assert only.strays == 1
    assert 50 < only.size_m[0] < 70


def test_a_cluster_of_marks_does_not_crop_the_field_around_it():
    field = Shape(Plane(*HOME), shapely.box(0, 0, 900, 600), "area")
    (only,) = draw_maps(marks([(n / 10, 0) for n in range(20)] + [(890, 590)]), [field])
    assert only.size_m[0] > 900


def test_a_few_stations_of_one_farm_share_a_map():
    assert len(draw_maps(marks([(0, 0), (300, 0), (0, 500)]))) == 1
    assert draw_maps([]) == []


def test_the_numbers_of_marks_in_one_place_step_aside():
    (only,) = draw_maps(marks([(0, 0)] * 30))
    badges = [pin.badge_px for pin in only.pins if pin.badge_px]
    assert len(badges) == 25
    assert min(math.dist(*pair) for pair in combinations(badges, 2)) >= 22
