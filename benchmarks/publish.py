"""Rewrites the tables and the chart of docs/performance.md from the benchmarks' results.

python benchmarks/publish.py SPEED.json HTTP_SPEED.json
"""

import json
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"
PEERS = {
    "paddle": "Paddle 2.6",
    "old_paddle": "Paddle 1.8",
    "torch": "PyTorch",
    "onnxruntime": "ONNX Runtime",
    "numpy": "NumPy",
}
SERVERS = {"fastapi": "FastAPI and NumPy", "triton": "Triton", "paddle": "FastAPI and Paddle"}
TABLES = {
    "models": r"batch \d",
    "pools": r" pool,",
    "expand": r"^expand",
    "recurrences": r"(?i)^(lstm|gru)",
    "windows": r"pool1d,",
}


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.3g} µs" if seconds < 9.995e-4 else f"{seconds * 1e3:.3g} ms"


def ratio(value: float) -> str:
    text = f"{value:.2f}" if value < 10 else f"{value:.0f}"
    return text if value >= 1 else f"**{text}**"


def cells(times: dict) -> dict[str, str]:
    ours, best = times["lodserve"][""], {name: min(ways.values()) for name, ways in times.items()}
    row = {"lodserve": duration(ours)}
    row |= {title: ratio(best[name] / ours) for name, title in PEERS.items() if name in best}
    ways = times.get("onnxruntime", {})
    if len(ways) > 1 and "one call" in ways:
        row["…in one call"] = ratio(ways["one call"] / ours)
    if "our functions export" in ways:
        row["…in `functions` mode"] = ratio(ways["our functions export"] / ours)
    row |= {f"Of {limit}": f"{t / ours:.0%}" for limit, t in times.get("machine", {}).items()}
    return row | (
        {"Two threads": ratio(ours / best["two_threads"])} if "two_threads" in best else {}
    )


def table(rows: list[tuple[str, dict[str, str]]], subject: str = "Work") -> str:
    fullest_first = sorted((row for _, row in rows), key=len, reverse=True)
    columns = list(dict.fromkeys(title for row in fullest_first for title in row))
    lines = [[subject, *columns], ["---", *["--:"] * len(columns)]]
    lines += [[name, *(row.get(title, "") for title in columns)] for name, row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def http_table(results: list[dict]) -> str:
    return table(
        [
            (
                row["case"] if row["server"] == "lodserve" else f"… {SERVERS[row['server']]}",
                {"A second": f"{row['per_second']:,.0f}", "p99": duration(row["p99_ms"] / 1000)}
                | ({"Our lead": ratio(row["ratio"])} if row.get("ratio") else {}),
            )
            for row in results
        ]
    )


def draw_chart(seconds: dict, path: Path) -> None:
    leads = {
        name: min(min(times[peer].values()) for peer in PEERS if peer in times)
        / times["lodserve"][""]
        for name, times in seconds.items()
    }
    figure, axes = plt.subplots(figsize=(8, 0.17 * len(leads) + 0.8), layout="constrained")
    colours = ["#2a7f62" if lead >= 1 else "#c0503c" for lead in leads.values()]
    axes.barh(list(leads), [lead - 1 for lead in leads.values()], left=1, color=colours)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:g}×")
    axes.set_title("Speed beside the fastest peer, on one thread", loc="left", fontsize=10)
    axes.set_ylim(len(leads) - 0.4, -0.6)
    axes.tick_params(labelsize=7, labeltop=True, length=0)
    axes.grid(axis="x", color="#ddd")
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    speed, http = (json.loads(Path(name).read_text()) for name in sys.argv[1:3])
    seconds = speed["seconds"]
    parts = {
        name: table([(case, cells(t)) for case, t in seconds.items() if re.search(pattern, case)])
        for name, pattern in TABLES.items()
    }
    parts["http"] = http_table(http)
    parts["versions"] = table(
        [(PEERS[n], {"Version": speed["versions"][n]}) for n in PEERS if n in speed["versions"]],
        "Peer",
    )
    page = DOCS / "performance.md"
    marked = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    text = marked.sub(lambda m: f"{m[1]}\n{parts[m[2]]}\n{m[3]}", page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")
    draw_chart(seconds, DOCS / "images" / "speed.png")


if __name__ == "__main__":
    main()
