"""The dashboard and the report, in a real browser."""

import re
import shutil
import sqlite3
import urllib.error
import urllib.request
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families
from running import (
    Daemon,
    Sender,
    blow_at,
    exported,
    impactd,
    samples_of,
    viewing,
    wait_until,
    write_rig,
)
from stocking import entry, many, specimen, stock

from impactd.daemon.store import database

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "</script><img src=x onerror=alert(1)><b>A</b>"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a dialog, or a request to another computer."""
    page, faults = browser.new_page(viewport={"width": 1440, "height": 900}), []
    local = ("http://127.0.0.1:", "file:", "data:")
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda sent: sent.url.startswith(local) or faults.append(sent.url))
    yield page
    page.close()
    assert not faults


def metrics(url):
    with urllib.request.urlopen(f"{url}metrics") as reply:
        families = text_string_to_metric_families(reply.read().decode())
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


def test_live_impacts_appear_and_a_dead_daemon_is_plain_to_see(tmp_path, page):
    with Sender() as sender, viewing(rig := write_rig(tmp_path, sender.source)) as url:
        page.goto(url)
        expect(page.locator("#banner")).to_contain_text("daemon is not answering")
        assert metrics(url)["impactd_up", "demo"] == 0
        with Daemon(rig) as daemon:
            daemon.command("specimen", specimen={"id": MARKUP, "aim_mm": [20, -10]})
            expect(page.locator("#specimen")).to_contain_text(MARKUP)
            sender.send(samples_of(blow_at(), blow_at(-50, 30)))
            first, _ = daemon.impacts(2)
            expect(page.locator("#detail-title")).to_have_text("Impact #2")
            expect(page.locator("#events tbody tr")).to_have_count(2)
            expect(page.locator("#sensors tbody tr").first).to_contain_text("µm")

            marker = page.locator("#map .scatterlayer .trace").nth(-2).locator(".point").last
            box = marker.bounding_box()
            page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, delay=150)
            expect(page.locator("#detail-title")).to_have_text("Impact #1")
            expect(page.locator("#facts")).to_contain_text(f"{first['peak_force_N']:.0f} N")
            expect(page.locator("#facts")).to_contain_text(first["verdict"]["action"])
            expect(page.locator("#signals .scatterlayer .js-line")).to_have_count(4)
            expect(page.locator("#signals .scatterlayer .point")).to_have_count(8)
            expect(page.locator("#force .scatterlayer .js-line")).to_have_count(1)

            page.click("#zoom-in")
            sender.send(samples_of(blow_at(60, 40)))
            expect(page.locator("#events tbody tr")).to_have_count(3)
            low, high = page.evaluate("document.getElementById('map').layout.xaxis.range")
            assert low < first["x_mm"] < high < low + 60
            wait_until(lambda: metrics(url)["impactd_impacts_total", "demo", "located"] == 3)
            assert 0.002 < metrics(url)["impactd_sensor_noise", "demo", "s1"] < 0.008
        expect(page.locator("#state")).to_have_text("daemon gone")
        assert page.locator("img, b").count() == 0


def test_history_is_paged_and_filtered_and_a_suspect_impact_says_why(tmp_path, page):
    rig = write_rig(tmp_path)
    stock(rig, many(450, per_specimen=300))
    suspect = entry(451, status="suspect", flags=["misfit"], specimen=specimen("odd", "batch-00"))
    stock(rig, [suspect, entry(452, role="calibration")])
    with viewing(rig) as url:
        page.goto(url)
        expect(page.locator("#page-range")).to_contain_text("#252 to #451")
        expect(page.locator("#detail-notes")).to_contain_text("do not fit the model")
        expect(page.locator("#map .legend")).to_contain_text("suspect")
        page.click("#older")
        expect(page.locator("#page-range")).to_contain_text("#52 to #251")
        page.click("tr[data-seq='249']")
        expect(page.locator("#detail-title")).to_have_text("Impact #249")
        expect(page.locator("#signals")).to_have_attribute("data-empty", re.compile("size limit"))
        page.check("#everything")
        expect(page.locator("tr[data-seq='452']")).to_contain_text("calibration tap")
        page.select_option("#filter", "campaign=batch-00&specimen=P-0001")
        expect(page.locator("#events tbody tr")).to_have_count(150)


def test_the_dashboard_only_reads_and_only_on_loopback(tmp_path):
    rig = write_rig(tmp_path)
    assert "--insecure" in impactd("view", rig, "--host", "0.0.0.0").stderr
    with viewing(rig) as url:
        for request, status in [
            (urllib.request.Request(f"{url}api/impacts", data=b"{}"), 405),
            (urllib.request.Request(url, headers={"Host": "elsewhere.example"}), 400),
            (f"{url}api/impacts?through=1e9", 400),
            (f"{url}api/impacts/7", 404),
        ]:
            with pytest.raises(urllib.error.HTTPError) as refusal:
                urllib.request.urlopen(request)
            assert refusal.value.code == status
    assert not (tmp_path / "state").exists()


def test_a_rig_with_no_plate_positions_or_model_still_shows_and_reports(tmp_path, page):
    samples_of(blow_at()).tofile(tmp_path / "samples")
    text = write_rig(tmp_path, {"driver": "raw", "url": "samples"}, model=None).read_text()
    sensors = "".join(f'[[sensors]]\nname = "{name}"\nkind = "piezo"\n' for name in "abcd")
    (rig := tmp_path / "rig.toml").write_text(
        f'name = "bare"\narea = {{ x_mm = [0, 90], y_mm = [0, 60] }}\n{sensors}'
        + text[text.index("[source]") :]
    )
    assert impactd("run", rig).returncode == 0
    with viewing(rig) as url:
        page.goto(url)
        expect(page.locator("#detail-notes")).to_contain_text("model was loaded")
        expect(page.locator("#signals .scatterlayer .js-line")).to_have_count(4)
    done = impactd("report", rig, "--out", tmp_path / "report.html")
    assert done.returncode == 0, done.stderr
    assert "no impact has a position" in (tmp_path / "report.html").read_text()


def test_a_report_stands_alone_and_holds_each_specimen(tmp_path, page):
    rig, out = write_rig(tmp_path), tmp_path / "report.html"
    one, two = specimen("P1", "spring", aim_mm=[0, 0]), specimen(MARKUP, "spring", notes=MARKUP)
    state_dir = stock(
        rig,
        [
            entry(1, specimen=one, role="calibration"),
            *(entry(seq, specimen=one) for seq in (2, 3, 4)),
            entry(5, specimen=two),
            entry(6, specimen=specimen("other", "autumn")),
        ],
    )
    with closing(sqlite3.connect(state_dir / database.FILE)) as db, db:
        db.executemany("UPDATE impacts SET frequency_hz = ? WHERE seq = ?", [(500, 1), (485, 3)])
        db.execute("UPDATE impacts SET void = 'slipped' WHERE seq = 4")
    done = impactd("report", rig, "--campaign", "spring", "--out", out)
    assert done.returncode == 0, done.stderr
    page.goto(out.as_uri())
    assert page.locator("#summary tbody tr").count() == 2
    section = page.locator("#specimen-1")
    expect(section.locator(".plot .main-svg .scatterlayer")).to_have_count(4)
    third = exported(rig)[1]
    row = section.locator(".impacts tbody tr:not(.remark)").last.inner_text()
    offset_mm = abs(complex(third["x_mm"], third["y_mm"]))
    for wanted in (f"{offset_mm:.1f}", f"{third['peak_force_N']:.0f}", "estimated", "-3.0 %"):
        assert wanted in row
    assert "was voided: slipped" in section.inner_text()
    assert MARKUP in page.locator("#specimen-2 h2").inner_text()
    assert page.locator("img, b").count() == 0
    text = page.inner_text("body")
    assert all(part in text for part in ("Combined", "ZW-S7030", "calibrated", third["model"]))
    assert "nothing to report" in impactd("report", rig, "--specimen", "x", "--out", out).stderr
