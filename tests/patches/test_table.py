"""The table of patches in the docs."""

import re
from collections import Counter

from scripts.generate_patch_table import INTRODUCTION, PAGE, carriers, page


def test_the_table_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "run: python scripts/generate_patch_table.py"


def test_a_patch_id_means_one_thing_everywhere():
    assert [id for id, count in Counter(patch.id for patch in carriers()).items() if count > 1] == []


def test_the_example_prints_what_it_says(capsys):
    (example,) = re.findall(r"```python\n(.*?)```", INTRODUCTION, re.DOTALL)
    exec(example, {})
    assert f"# {capsys.readouterr().out}" in example
