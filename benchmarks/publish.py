"""Rewrites the tables and the chart of docs/performance.md from the benchmarks' results.

python benchmarks/publish.py SPEED.json HTTP_SPEED.json ACCURACY.json TABLE_SPEED.json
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
    "new_paddle": "Paddle 3",
    "torch": "PyTorch",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "ctranslate2": "CTranslate2",
    "sentence_transformers": "sentence-transformers",
    "numpy": "NumPy",
}
SERVERS = {
    "fastapi": "FastAPI and NumPy",
    "triton": "Triton",
    "paddle": "FastAPI and Paddle",
    "transformers": "FastAPI and sentence-transformers",
    "one_thread": "FastAPI and sentence-transformers, on one thread",
    "in_process": "lodserve in process",
}
TABLES = {
    "encoders": r"^(MiniLM|MPNet|ModernBERT),",
    "from_text": r" from text,",
    "int8": r" int8,",
    "models": r"(?<!int8), batch \d",
    "modules": r"^from_torch ",
    "pools": r" pool,",
    "expand": r"^expand",
    "recurrences": r"(?i)^(lstm|gru)",
    "windows": r"^\w+pool1d,",
    "signals": r"^ragged ",
    "features": r" pooled id features ",
}


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e6:.3g} µs" if seconds < 9.995e-4 else f"{seconds * 1e3:.3g} ms"


def ratio(value: float) -> str:
    text = f"{value:.2f}" if value < 10 else f"{value:.0f}"
    return text if value >= 1 else f"**{text}**"


def cells(times: dict) -> dict[str, str]:
    ours, best = times["lodserve"][""], {name: min(ways.values()) for name, ways in times.items()}
    row = {"lodserve": duration(ours)}
    row |= {title: ratio(best[name] / ours) for name, title in PEERS.items() if name in best}
    ways = times.get("onnxruntime") or times.get("sentence_transformers", {})
    if len(ways) > 1 and "one call" in ways and "export" not in times:  # that has its own table
        row["…in one call"] = ratio(ways["one call"] / ours)
    if "our functions export" in ways:
        row["…in `functions` mode"] = ratio(ways["our functions export"] / ours)
    if even := times["lodserve"].get("even"):
        row["Time over an even batch's"] = f"{ours / even:.2f}"
    row |= {f"Of {limit}": f"{t / ours:.0%}" for limit, t in times.get("machine", {}).items()}
    return row | (
        {"Two threads": ratio(ours / best["two_threads"])} if "two_threads" in best else {}
    )


def export_cells(times: dict) -> dict[str, str]:
    ours, ways = times["export"][""], times["onnxruntime"]
    return {
        "Our export": duration(ours),
        "The hub's file, padded whole": ratio(ways.get("one call", min(ways.values())) / ours),
        "…sorted into buckets": ratio(min(ways.values()) / ours),
    }


def accuracy_cells(figures: dict) -> dict[str, str]:
    if "mean_cosine" in figures:
        return {
            "Mean cosine": f"{figures['mean_cosine']:.5f}",
            "Worst cosine": f"{figures['worst_cosine']:.5f}",
        }
    row = {"Same label": f"{figures['same_labels']:,} of {figures['labels']:,}"}
    if "greatest_change" in figures:
        row["Greatest change of probability"] = f"{figures['greatest_change']:.3f}"
    return row


def scoring_cells(figures: dict) -> dict[str, str]:
    return {
        "Rows a second": f"{figures['rows'] / figures['score']:,.0f}",
        "Of `model.run`": f"{figures['run'] / figures['score']:.0%}",
    }


def table(rows: list[tuple[str, dict[str, str]]], subject: str = "Work") -> str:
    fullest_first = sorted((row for _, row in rows), key=len, reverse=True)
    columns = list(dict.fromkeys(title for row in fullest_first for title in row))
    engines = [title for title in ("lodserve", *PEERS.values()) if title in columns]
    columns = engines + [title for title in columns if title not in engines]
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


def tables(speed: dict, http: list[dict], accuracy: dict, scoring: dict) -> dict[str, str]:
    """By the names of their markers."""
    seconds, versions = speed["seconds"], speed["versions"]
    parts = {
        name: table([(case, cells(t)) for case, t in seconds.items() if re.search(pattern, case)])
        for name, pattern in TABLES.items()
    }
    exported = [(case, export_cells(times)) for case, times in seconds.items() if "export" in times]
    compared = [
        (f"… in {PEERS[name]}" if name in PEERS else name, accuracy_cells(figures))
        for name, figures in accuracy["accuracy"].items()
    ]
    memory = [
        (precision, {key.title(): f"{size / 1e6:.0f} MB" for key, size in sizes.items()})
        for precision, sizes in accuracy["memory"].items()
    ]
    installed = [(title, {"Version": versions[n]}) for n, title in PEERS.items() if n in versions]
    return parts | {
        "export": table(exported),
        "http": http_table(http),
        "tables": table([(name, scoring_cells(row)) for name, row in scoring.items()], "Model"),
        "accuracy": table(compared, "Model"),
        "memory": table(memory, "MiniLM"),
        "versions": table(installed, "Peer"),
    }


def main(files: list[str], docs: Path = DOCS) -> None:
    speed, http, accuracy, scoring = (json.loads(Path(name).read_text()) for name in files)
    if failed := [case for case, times in speed["seconds"].items() if not times]:
        sys.exit(f"run these again with speed.py --only and --json: {'; '.join(failed)}")
    parts, page = tables(speed, http, accuracy, scoring), docs / "performance.md"
    marked = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    text = marked.sub(lambda m: f"{m[1]}\n{parts[m[2]]}\n{m[3]}", page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")
    draw_chart(speed["seconds"], docs / "images" / "speed.png")


if __name__ == "__main__":
    main(sys.argv[1:])
