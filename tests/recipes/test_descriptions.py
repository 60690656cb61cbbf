import pytest

from flawscope import RecipeError
from flawscope.recipes import descriptions

MVTEC = "bottle cable capsule carpet grid hazelnut leather metal_nut pill screw tile toothbrush transistor wood zipper"
VISA = "candle capsules cashew chewinggum fryum macaroni1 macaroni2 pcb1 pcb2 pcb3 pcb4 pipe_fryum"


@pytest.mark.parametrize("product", [*MVTEC.split(), *VISA.split(), "Steel bracket 7", "GLASSES"])
def test_known_products_and_materials_get_their_own_descriptions_and_the_generic_ones(product):
    library = descriptions.built_in()
    found = descriptions.matching(library, product)
    assert len(found) >= len(library["any"]) + 3 and found[0] not in library["any"] and "a scratch" in found


def test_an_unknown_product_gets_the_generic_list_and_no_other():
    library = descriptions.built_in()
    assert descriptions.matching(library, "pillow 部品") == library["any"]


def test_a_key_with_a_part_number_applies_to_that_part_alone():
    library = {"XK-200": ["a"], "XK-300": ["a bent clip"], "4711": ["rust"]}
    assert descriptions.matching(library, "xk 300 cover") == ["a bent clip"]
    assert descriptions.matching(library, "4711") == ["rust"]


def test_repeats_are_dropped_whatever_their_case_spacing_article_or_number():
    said = ["A  scratch", "scratches", "the scratch.", "", "a crack", "2 mm gap", "3 mm gap"]
    assert descriptions.without_repeats(said) == ["A scratch", "a crack", "2 mm gap", "3 mm gap"]


def test_a_file_saved_on_windows_reads_as_a_clean_one(tmp_path):
    (tmp_path / "own.toml").write_bytes('# ours\r\nany = ["ein Riß"]\r\n'.encode("utf-8-sig"))
    assert descriptions.read(tmp_path / "own.toml") == {"any": ["ein Riß"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a scratch\n", "line 1"),
        (b'any = "a scratch"', "not a list"),
        ('any = ["é"]'.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_mistaken_file_gets_a_message(tmp_path, content, cause):
    (tmp_path / "own.toml").write_bytes(content)
    with pytest.raises(RecipeError, match=cause):
        descriptions.read(tmp_path / "own.toml")
