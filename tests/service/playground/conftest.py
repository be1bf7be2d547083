import numpy as np
import pytest

import lodserve
from lodserve import ops
from support.browser import CHROMIUM, chromium
from support.cases import DATA
from support.optional import scorer
from support.server import serving


@pytest.fixture(scope="module")
def key():
    return "sésame"


@pytest.fixture(scope="module")
def markup():
    """A name that would run as a script, or end a string, wherever it was not kept as text."""
    return """<img src=x onerror=alert(1)>'"$(id)"""


@pytest.fixture(scope="module")
def models(tmp_path_factory, markup):
    """The small Paddle models, and ones with markup for names, few valid inputs, optional ones."""
    folder = tmp_path_factory.mktemp("served") / "markup"
    lodserve.compose({f"{markup}!": ops.relu(lodserve.Input(markup, [None]))}).save(folder)
    ids, x = lodserve.Input("ids", [None], "int64", lod_level=1), lodserve.Input("x", [None, None])
    table = np.ones((2, 3), "float32")
    picky = lodserve.compose({"vectors": ops.embedding(ids, table), "y": ops.matmul(x, table)})
    picky.save(folder.with_name("picky"))
    scorer().save(folder.with_name("scorer"))
    paddle = sorted((DATA / "paddle").iterdir())
    return [
        *(f"{path.name}={path / 'model'}" for path in paddle),
        folder,
        folder.with_name("picky"),
        folder.with_name("scorer"),
    ]


@pytest.fixture(scope="module")
def server(models, key):
    """A server that needs a key."""
    options = "--backend", "numpy", "--allow-downloads"
    with serving(*models, *options, env={"LODSERVE_API_KEY": key}) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("there is no chromium on PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def blank_page(browser, server):
    """A page that fails its test on a script error, a dialog or a request to another host."""
    faults = []

    def check_address(request):
        if not request.url.removeprefix("blob:").startswith((server.url, "data:")):
            faults.append(request.url)

    page = browser.new_page(base_url=server.url, permissions=["clipboard-read", "clipboard-write"])
    page.set_default_timeout(120_000)  # Swagger UI is slow on a busy machine
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog) or dialog.dismiss())
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("request", check_address)
    yield page
    page.close()
    assert not faults


@pytest.fixture
def page(blank_page, key):
    """The playground, with the key given."""
    blank_page.goto("/")
    blank_page.get_by_label("API key").fill(key)
    blank_page.keyboard.press("Enter")
    blank_page.locator("#outputs figure").first.wait_for()
    return blank_page
