"""The page that `--html` writes."""

import json
import re
from html.parser import HTMLParser

import pytest
from onnx_support import parse, save
from support import execute, inspect, tenon

HOSTILE = [
    "</script><script>document.title='broken'</script>",
    "<!--<script>",
    '"><img src=x onerror=alert(1)>',
    "{{data}} \\u003c &amp; \u2028 `${0}`",
]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append((*self.elements[-1], text) if self.elements else (None, {}, text))

    def data(self):
        return json.loads(next(text for _, given, text in self.texts if given.get("id") == "data"))


@pytest.fixture
def model(tmp_path):
    proto = parse("""(float[8, 8] x) => (float[8, 8] y) {
      a = MatMul(x, x)  b = Softmax(a)  c = MatMul(b, a)  y = MatMul(c, x) }""")
    for node, name in zip(proto.graph.node, HOSTILE, strict=True):
        node.name = name
    return save(proto, tmp_path)


def test_the_page_is_one_file_that_holds_the_description(model, tmp_path):
    assert tenon("inspect", model, "--html", tmp_path / "page.html").stdout == ""
    text = (tmp_path / "page.html").read_text()
    page = Page(text)
    assert page.data() == inspect(model)
    assert set(HOSTILE) <= {name for step in page.data()["steps"] for name in step["nodes"]}
    assert [tag for tag, _ in page.elements].count("script") == 2
    assert not any({"src", "href"} & set(attributes) for _, attributes in page.elements)
    assert not re.search(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|eval\(", text)


def test_steps_say_which_tensors_they_read_and_write(model):
    described = inspect(model)
    written = {0}
    for number, step in enumerate(described["steps"]):
        assert step["reads"] and set(step["reads"]) <= written
        written |= set(step["writes"])
        for position in step["reads"] + step["writes"]:
            if position >= 2:
                buffer = described["arena"]["buffers"][position - 2]
                assert buffer["first_step"] <= number <= buffer["last_step"]
    assert described["steps"][-1]["writes"] == [1]


def test_names_that_are_not_utf8_are_mended(model, tmp_path):
    model.write_bytes(model.read_bytes().replace(b"<!--", b"\xff\xfe\xc0-"))
    tenon("bench", model, "--iterations", 1, "--html", tmp_path / "page.html")
    steps = Page((tmp_path / "page.html").read_text()).data()["bench"]["profile"]
    assert any("\ufffd" in name for step in steps for name in step["nodes"])


def test_a_browser_draws_every_step_with_its_name_as_text(model, tmp_path):
    path = tmp_path / "page.html"
    tenon("bench", model, "--iterations", 1, "--html", path)
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    flags += [f"--user-data-dir={tmp_path / 'browser'}", "--host-resolver-rules=MAP * ~NOTFOUND"]
    page = Page(execute("chromium", *flags, path.as_uri()).stdout)
    tags = [tag for tag, _ in page.elements]
    assert tags.count("circle") == len(page.data()["steps"]) + 2
    assert (tags.count("script"), tags.count("img")) == (2, 0)
    assert set(HOSTILE) <= {text for tag, _, text in page.texts if tag == "bdi"}
    assert "Slowest steps" in {text for _, _, text in page.texts}


def test_steps_count_the_compilers_own_loops(tmp_path):
    proto = parse("""(float[4096, 64] x, float[64, 1024] v, float[1024, 64] w) => (y) {
      a = MatMul(x, v)  b = Relu(a)  y = MatMul(b, w) }""")
    steps = inspect(save(proto, tmp_path))["steps"]
    assert max(step["launches"] for step in steps) > 1
    total = sum(step["flops"] * step["launches"] for step in steps)
    assert total == pytest.approx(4 * 4096 * 64 * 1024, rel=0.05)
