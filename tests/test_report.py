"""`mmuda report`, as a browser shows it."""

import re
import shutil
import subprocess
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import runs
from torch import nn

from mmuda import adapt, report
from mmuda.cli import main
from mmuda.datasets.benchmarks import DemoStreets
from mmuda.evaluation.report.figures import proxy_a_distance
from mmuda.planner.stored_run import StoredRun
from mmuda.utils.errors import UserError

NAME = '<b id="x">$\\bad$ & 猫</b>'
SECTIONS = ["Loss curves", "Convergence", "Confidence", "Agreement of the two heads"]
SECTIONS += ["Singular values", "Proxy A-distance", "t-SNE"]
# It runs in a page of its own, since the report allows no script.
LOOKING = """<iframe src="report.html" width="1200" onload="
  const page = this.contentDocument, images = [...page.images];
  document.body.innerText = [
    'drawn=' + images.filter(image => image.naturalWidth).length + '/' + images.length,
    'injected=' + page.querySelectorAll('#x, script, link, [src]:not([src^=data])').length,
    'wide=' + (page.documentElement.scrollWidth > 1200),
    page.body.innerText].join(' ')
"></iframe>"""


def in_chromium(folder):
    browser = shutil.which("chromium") or pytest.skip("no chromium")
    (folder / "looking.html").write_text(LOOKING)
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"]
    flags += ["--disable-background-networking", f"--user-data-dir={Path.cwd() / 'profile'}"]
    address = (folder / "looking.html").resolve().as_uri()
    return subprocess.run(
        [browser, *flags, address], capture_output=True, check=True
    ).stdout.decode()


def test_a_segmentors_report_in_chromium(root, monkeypatch):
    shutil.copytree(root / "demo_streets", "data/demo_streets")
    monkeypatch.setitem(DemoStreets.METAINFO, "classes", (NAME, *"bcdefg"))
    image = min(Path("data/demo_streets/hazy/train/images").iterdir())
    image.rename(image.with_stem('"><img id=x src=y>'))
    folders = [runs.train("data", config) for config in (runs.BCDM, runs.SOURCE_ONLY)]
    assert not main(["report", *map(str, folders)])
    shown = in_chromium(folders[0])
    assert re.search(r"drawn=(\d\d)/\1 injected=0 wide=false", shown)
    order = ["Verdict: ", "compares the bcdm model with the source-only model", "Target images"]
    order += ["Scores by class", *SECTIONS]
    places = [shown.index(title) for title in order]
    assert places == sorted(places)
    assert '&lt;b id="x"&gt;$\\bad$ &amp; 猫' in shown
    assert '"&gt;&lt;img id=x src=y&gt;' in shown


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.quick
def test_a_classifiers_report_has_aldas_weights(root, labelled):
    options = {} if labelled else {"val_dataloader": None}
    run = runs.train(root, runs.shrunk("alda_r18_amazon-to-webcam"), options)
    text = report(run).read_text("utf-8")
    assert "weights of pseudo-labels" in text
    assert ("Scores by class" in text) == labelled
    assert re.search("Verdict: (unverified|warning|unusable)", text)


def test_the_report_of_adapt_answers_a_newcomer(root):
    scenes = root / "demo_streets"
    Path("classes.txt").write_text("\n".join(DemoStreets.METAINFO["classes"]))
    network = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Conv2d(8, 7, 1))
    val = dict(val=scenes / "hazy/val/images", val_masks=scenes / "hazy/val/labels")
    target = scenes / "hazy/train/images"
    adapt(model=network, classes="classes.txt", target=target, out="my run", iters=2, **val)
    page = Path("my run/report.html").read_text("utf-8")
    titles = ["Which model to use", "Target images", "Scores by class", "What to do next"]
    assert re.findall("<h2>(.*?)</h2>", page) == titles
    assert re.search("Using the (adapted|untouched) model, .*?, because its mIoU", page)
    assert "<th>class</th><th>untouched model</th><th>adapted model</th>" in page
    assert "<code>mmuda predict &#x27;my run&#x27; IMAGES" in page

    shutil.copytree("my run", "other")
    with patch.object(StoredRun, "check", autospec=True, side_effect=StoredRun.check) as check:
        page = report(["my run", "other"], **val).read_text("utf-8")
    assert [call.args[0].folder.name for call in check.call_args_list] == ["my run", "other"]
    assert re.findall("<h2>(.*?)</h2>", page) == titles
    assert "<th>adapted model (my run)</th><th>adapted model (other)</th>" in page


def test_runs_on_other_data_are_not_compared(root):
    other = runs.train(root, runs.shrunk("source_only_r18_amazon-to-webcam"))
    with pytest.raises(UserError, match="classes"):
        report([runs.train(root), other])


def test_proxy_a_distance_spans_0_to_2():
    first, second = np.random.default_rng(0).normal(size=(2, 2000, 3))
    assert proxy_a_distance(first, second) == pytest.approx(0, abs=0.15)
    assert proxy_a_distance(first, second + 9) == 2
