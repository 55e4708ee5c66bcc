from html.parser import HTMLParser

from fedclip.config import dump_config
from fedclip.evaluation.metrics import class_metrics
from fedclip.report.page import comparison_page, write_report
from fedclip.runs.folder import RunFolder
from tests.helpers import configured

NASTY = '<script>alert("x")</script>'


def test_names_stay_text_and_the_page_loads_nothing(tmp_path):
    folder = RunFolder.create(tmp_path / "<img>", "")
    (folder.path / "config.toml").write_text(dump_config(configured(data__background=NASTY)))
    (folder.path / "metrics.jsonl").write_text('{"step": 1, "loss": 1.5, "lr": 0}\n{"step": 2, "lo')
    folder.write(
        "timelines.json", {"videos": [{"video": NASTY, "seconds": 2, "true": [[0, 1, NASTY]], "predicted": []}]}
    )
    val = {"model": "model.safetensors", "step": 1, **class_metrics([0, 1], [0, 0], [NASTY, "b"])}
    write_report(folder, {"val": val, "classes": [NASTY, "b"], "problems": [NASTY], "error": NASTY})
    for page in ((folder.path / "report.html").read_text(), comparison_page({NASTY: folder})):
        parser, tags = HTMLParser(), []
        parser.handle_starttag = lambda tag, attributes, tags=tags: tags.extend([tag, *dict(attributes)])
        parser.feed(page)
        assert "polyline" in tags and not {"script", "img", "link", "src", "href"} & set(tags)
        assert "&lt;script&gt;" in page
