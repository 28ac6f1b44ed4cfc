"""The analyser names statements and figures, and the catalog words them. A compiler cannot check that they agree."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def text_of(*patterns):
    return "".join(path.read_text() for pattern in patterns for path in sorted((ROOT / "src").glob(pattern)))


def entries(text):
    return set(re.findall(r'^\s*\{"([\w.-]+)",', text, re.MULTILINE))


ANALYSER = text_of("analyze/**/*.?pp", "cli/*.cpp", "present/memory_text.cpp")
LITERALS = set(re.findall(r'"([\w.-]+)"', ANALYSER))
CATALOG = text_of("present/catalog/evidence.cpp", "present/catalog/rem*.cpp")
FRAMEWORKS = "".join(re.findall(r"kPhrases\[\] = (\{.*?\});\n", text_of("frameworks/*.cpp"), re.DOTALL))
# A string that is too long for a line is in several pieces.
TEMPLATES = re.sub(r'"\s+"', "", CATALOG + FRAMEWORKS)
INCLUDED = set(re.findall(r"\{@([\w.-]+)\}", TEMPLATES))


def test_every_statement_has_its_words():
    named = set(re.findall(r'(?:Statement|Remedy)(?: \w+)?\("([\w.-]+)"\)', ANALYSER))
    assert len(named) > 50
    assert (named | INCLUDED | entries(FRAMEWORKS)) - entries(CATALOG) == set()


def test_every_entry_is_used():
    by_enumeration = {name for name in entries(CATALOG) if name.startswith("nvlink.")}
    assert entries(CATALOG) - LITERALS - INCLUDED - by_enumeration == set()


def test_every_figure_in_a_template_is_given_somewhere():
    figures = set(re.findall(r"\{[?^]?([a-z_]+)(?::[^}\n]*)?\}", TEMPLATES))
    assert len(figures) > 100
    assert figures - LITERALS == {"first_share", "second_share"}  # These two are put together.


def test_every_template_closes_its_brackets():
    for template in re.findall(r'"((?:[^"\\\n]|\\.)*)"', TEMPLATES):
        depth = 0
        for character in template:
            depth += (character == "[") - (character == "]")
            assert depth >= 0, template
            assert depth > 0 or character != "|" or template.startswith("@("), template
        assert depth == 0, template


def test_every_cause_and_remedy_is_documented():
    documented = set(re.findall(r"`([\w-]+)`", (ROOT / "docs" / "causes.md").read_text()))
    causes = set(re.findall(r'^CAUSE\(\w+, "([\w-]+)", (?!NONE)', text_of("analyze/causes/causes.def"), re.MULTILINE))
    remedies = entries(text_of("present/catalog/remedies.cpp")) - INCLUDED
    assert "page-faults" in causes
    assert (causes | remedies) - documented == set()
