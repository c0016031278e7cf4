"""The command line. Data go to standard output and messages to standard error.

Exit status is 0 for success, 2 for bad input and 1 otherwise. Each command imports only what it needs.
"""

from __future__ import annotations

import gc
import os
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, CycloptsError, Parameter

import sigengine
from sigengine.errors import InputError

app = App(name="sigengine", help=sigengine.__doc__, version=sigengine.__version__, result_action="return_value")
StoreOption = Annotated[str | None, Parameter(help="A path or URL. Default: SIGENGINE_STORE, or ./sigengine-store.")]
Settings = Annotated[
    tuple[str, ...],
    Parameter(
        name="--set", negative="", consume_multiple=False, help="KEY=VALUE over the study file; may be repeated."
    ),
]
Output = Annotated[
    Path | None,
    Parameter(name=["--output", "-o"], help="A file: .csv, .tsv, .xlsx or .parquet. Default: CSV on standard output."),
]


@app.command
def init(preset: str, directory: Path | None = None, /) -> None:
    """Write a commented study with simulated data.

    Parameters
    ----------
    preset
        panel, counts or subtypes.
    directory
        Where to write it. Default: the current folder.
    """
    from sigengine.presets import preset_files
    from sigengine.storage.exports import write_new_files

    folder = directory or Path()
    write_new_files(folder, preset_files(preset))
    print(f"Wrote a simulated study. Next: sigengine run {folder / 'study.toml'}", file=sys.stderr)


@app.command
def ingest(study: Path, /, *, store: StoreOption = None, settings: Settings = ()) -> None:
    """Load a study's cohorts into the store, and stop."""
    from sigengine.flows import pipeline
    from sigengine.flows.summary import columns, printable
    from sigengine.storage.inputs import load_study, resolve_files
    from sigengine.storage.store import Store

    rows = [("cohort", "assay", "scale", "features", "samples", "digest")]
    for name, it in pipeline.ingest(
        resolve_files(load_study(study, settings), {}), Store.at(store, create=True)
    ).items():
        for key, layer in it.cohort.layers.items():
            rows.append(
                (
                    name,
                    key,
                    layer.assay.preparation.scale,
                    str(len(layer.assay.features)),
                    str(len(layer.samples)),
                    layer.assay.digest,
                )
            )
        for note in it.cohort.notes:
            print(printable(f"Cohort {name}: {note}"), file=sys.stderr)
    print(columns(rows))


@app.command
def run(
    study: Path,
    /,
    *,
    store: StoreOption = None,
    settings: Settings = (),
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: bool | None = None,
    prefect: bool | None = None,
) -> None:
    """Run a study, and publish a new result version.

    Parameters
    ----------
    workers
        The most cores to use. Default: all.
    scheduler
        The address of a Dask scheduler to join. Its workers must see the store.
    cluster
        Force a local Dask cluster on or off. Default: start one when a job proves long.
    prefect
        Run as a Prefect flow. Default: only if a Prefect API is configured.
    """
    import pyarrow

    from sigengine.flows import launch
    from sigengine.flows.prefect_settings import api_configured
    from sigengine.flows.summary import summarise

    if workers and workers > 0:
        pyarrow.set_cpu_count(min(workers, pyarrow.cpu_count()))
    as_flow = api_configured() if prefect is None else prefect
    where: dict[str, Any] = {"workers": workers, "scheduler": scheduler, "cluster": cluster, "prefect": as_flow}
    print(summarise(launch.run(study, store, settings=settings, progress=True, **where)))


@app.command(name="list")
def list_results(name: str | None = None, /, *, store: StoreOption = None) -> None:
    """List each study's latest version, or every version of one."""
    from sigengine.storage import results
    from sigengine.storage.store import Store

    at = Store.at(store)
    references = results.names(at)
    if name:
        name = results.open_result(name, at).name
        references = [f"{name}@{version}" for version in results.versions(at, name)]
    for result in (results.open_result(reference, at) for reference in references):
        facts = result.manifest["facts"]
        contents = [f"{model}: {about['verdict']}" for model, about in facts["models"].items()]
        contents += [f"{about['assay']}: {about['called']:,} called" for about in facts["comparisons"]]
        print(f"{result.name}@{result.version}  {result.manifest['created']}  {'; '.join(contents)}".rstrip())


@app.command
def show(result: str, /, *, store: StoreOption = None) -> None:
    """Summarise NAME or NAME@VERSION, and list what can be exported."""
    from sigengine.flows.summary import summarise

    opened = sigengine.open_result(result, store)
    print(summarise(opened), f"Tables: {', '.join(opened.tables)}", sep="\n")
    if opened.models:
        print(f"Models: {', '.join(f'models/{name}' for name in opened.models)}")


@app.command
def export(result: str, item: str, /, *, output: Output = None, store: StoreOption = None) -> None:
    """Write one item of NAME or NAME@VERSION: a table, report, or models/NAME."""
    from sigengine.storage.exports import write_bytes, write_table

    opened = sigengine.open_result(result, store)
    if item == "report":
        write_bytes(opened.report().encode(), output)
    elif item.startswith("models/"):
        write_bytes(opened.model_text(item.removeprefix("models/")).encode(), output)
    else:
        write_table(opened.table(item), output)


@app.command
def predict(
    model: Path,
    file: Path,
    /,
    *,
    output: Output = None,
    scale: str | None = None,
    aliases: Path | None = None,
    details: Annotated[bool, Parameter(negative="")] = False,
    transposed: Annotated[bool, Parameter(negative="")] = False,
    check_platform: bool = True,
) -> None:
    """Call each sample of a features x samples matrix, or of a raw Cq table.

    Parameters
    ----------
    scale
        The file's scale, to be checked against the model's.
    aliases
        A two-column table from the file's feature IDs to the model's.
    details
        Add each class's probability, distance or correlation.
    transposed
        The file has samples as rows.
    check_platform
        Stop if the values plainly sit elsewhere than the training ones did.
    """
    from sigengine.storage.exports import write_table
    from sigengine.storage.matrices import MatrixFile
    from sigengine.storage.tables import read_aliases, read_cq

    inputs = [source for source in (model, file, aliases) if source and source.exists()]
    if output and output.exists() and any(map(output.samefile, inputs)):
        raise InputError(f"{output} is an input, and would be overwritten. Name another file with -o.")
    frozen = sigengine.load_model(model)
    frame = read_cq(file, frozen.input.cq) if frozen.input.scale == "cq" else MatrixFile(file).frame()
    calls = frozen.predict(
        frame.T if transposed else frame,
        scale=scale,  # type: ignore[arg-type]
        aliases=read_aliases(aliases) if aliases else None,
        details=True,
        check_platform=check_platform,
        place=str(file),
    )
    if gaps := int((calls["missing_features"] > 0).sum()):
        print(f"Samples that lack values of the model's features: {gaps:,}. See --details.", file=sys.stderr)
    write_table(calls if details else calls[["sample", "call", "score"]], output)


def main(tokens: list[str] | None = None) -> int:
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, "1")  # the parallel map owns the cores
    try:
        app(tokens, exit_on_error=False)
    except CycloptsError:  # already printed
        return 2
    except InputError as error:
        print("Error: " + "".join(c if c.isprintable() or c == "\n" else "?" for c in str(error)), file=sys.stderr)
        return 2
    except BrokenPipeError:  # as in `sigengine export ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def script() -> None:
    # The libraries make a million objects that live to the end. Scanning them for cycles costs a tenth of a run.
    gc.set_threshold(200_000, 20, 100)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = main()
    gc.freeze()
    sys.exit(status)
