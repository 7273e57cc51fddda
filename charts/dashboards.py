"""Writes the chart's Grafana dashboards, with Grafana's own SDK. Run `make dashboards`."""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries, trend
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from rlsweep_operator.names import Metric

FOLDER = Path(__file__).parent / "rlsweep/files/dashboards"
SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
SWEEP = "sweep_namespace, sweep"
COLOURS = {
    "Pending": "text",
    "Running": "blue",
    "Paused": "yellow",
    "Succeeded": "green",
    "Stopped": "purple",
    "Diverged": "orange",
    "Failed": "red",
}


def series(metric, *matchers):
    return "{}{{{}}}".format(metric, ", ".join(['sweep_namespace=~"$namespace"', 'sweep=~"$sweep"', *matchers]))


def each(metric, *labels, where=()):
    """One series for each Sweep and label. `max` joins the series of the operator's successive pods."""
    return f"max by ({', '.join([SWEEP, *labels])}) ({series(metric, *where)})"


def progress():
    return f"{each(Metric.STEPS_DONE)} / ({each(Metric.STEPS_PLANNED)} > 0)"


def transform(name, **options):
    return models.DataTransformerConfig(id_val=name, options=options)


def setting(name, value):
    return models.DynamicConfigValue(id_val=name, value=value)


def panel(builder, title, queries, *, width, height):
    for letter, query in zip("ABCDEFGH", queries, strict=False):
        builder.with_target(query.ref_id(letter).datasource(SOURCE))
    return builder.title(title).datasource(SOURCE).span(width).height(height)


def now(expression):
    return prometheus.Dataquery().expr(expression).instant()


def figure(title, expression, unit="short", *, named_by=None, alarm=False):
    """One number, or with `named_by` the text of a label. An `alarm` is red unless it is zero."""
    steps = [models.Threshold(color="green" if alarm else "text"), *[models.Threshold(1, "red")] * alarm]
    builder = (
        stat.Panel()
        .unit(unit)
        .graph_mode(styles.BigValueGraphMode.NONE)
        .text_mode(styles.BigValueTextMode.NAME if named_by else styles.BigValueTextMode.VALUE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps))
    )
    return panel(builder, title, [now(expression).legend_format(named_by or title)], width=4, height=4)


def graph(title, lines, unit="short", *, width=8):
    """`lines` maps legends to expressions."""
    queries = [prometheus.Dataquery().expr(text).range().legend_format(legend) for legend, text in lines.items()]
    builder = timeseries.Panel().unit(unit).legend(common.VizLegendOptions().show_legend(True))
    return panel(builder, title, queries, width=width, height=8)


def listing(title, columns, names, *, width):
    """`columns` maps headings to expressions, joined on their labels. `names` orders and renames those labels."""
    queries = [now(expression).format(PromQueryFormat.TABLE) for expression in columns.values()]
    values = ["Value"] if len(columns) == 1 else [f"Value #{letter}" for letter in "ABCDEFGH"]
    headings = {**names, **dict(zip(values, columns, strict=False))}
    organize = transform(
        "organize",
        excludeByName={"Time": True, **{name: True for name, heading in headings.items() if not heading}},
        indexByName={name: index for index, name in enumerate(headings)},
        renameByName=headings,
    )
    builder = table.Panel().with_transformation(transform("merge")).with_transformation(organize)
    return panel(builder, title, queries, width=width, height=8)


def trials_by_state():
    builder = graph("Trials by state", {"{{state}}": f"sum by (state) ({each(Metric.TRIALS, 'state')})"})
    for state, colour in COLOURS.items():
        builder.override_by_name(state, [setting("color", {"mode": "fixed", "fixedColor": colour})])
    return builder.stacking(common.StackingConfig().mode(styles.StackingMode.NORMAL)).fill_opacity(60).decimals(0)


def learning_curves():
    """Prometheus has only time for an axis, so steps come as a label, and are turned into a column."""
    # A raw string, as a task's name may hold quotes.
    curve = each(Metric.LEADER_CURVE, "rank", "step", where=["task=~`${task:regex}`"])
    query = now(f'label_replace({curve}, "rank", "rank $1", "rank", "(.*)")').format(PromQueryFormat.TABLE)
    axis = "step\\rank"
    to_columns = transform(
        "groupingToMatrix", rowField="step", columnField="rank", valueField="Value", emptyValue="null"
    )
    return (
        panel(trend.Panel(), "Learning curves: $task", [query], width=12, height=9)
        .description("The leading variants' scores by step, as means over their seeds.")
        .with_transformation(to_columns)
        .with_transformation(
            transform("convertFieldType", conversions=[{"targetField": axis, "destinationType": "number"}])
        )
        .with_transformation(transform("sortBy", sort=[{"field": axis}]))
        .x_field(axis)
        .span_nulls(True)
        .legend(common.VizLegendOptions().show_legend(True))
        .repeat("task")
        .max_per_row(2)
    )


def variable(name, label, selector, *, several):
    builder = (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )
    everything = models.VariableOption(text="All", value="$__all")
    return builder.multi(True).include_all(True).current(everything) if several else builder


def board(title, uid, *, several):
    in_namespace = f'{Metric.PHASE}{{sweep_namespace=~"$namespace"}}'
    return (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags(["rlsweep"])
        .refresh("30s")
        .time("now-6h", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(
            dashboard.DashboardLink("rlsweep")
            .type(models.DashboardLinkType.DASHBOARDS)
            .tags(["rlsweep"])
            .keep_time(True)
        )
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(variable("namespace", "sweep_namespace", Metric.PHASE, several=several))
        .with_variable(variable("sweep", "sweep", in_namespace, several=several))
    )


def sweeps_table():
    columns = {
        "": f"{each(Metric.PHASE, 'phase')} == 1",
        "Progress": progress(),
        "Trials": f"sum by ({SWEEP}) ({each(Metric.TRIALS, 'state')})",
        "Failed": each(Metric.TRIALS, where=['state="Failed"']),
        "Steps/s": each(Metric.STEPS_PER_SECOND),
        "GPUs": each(Metric.GPUS),
        "Finish": f"{each(Metric.FINISH)} * 1000",
        "Stalled": each(Metric.STALLED),
    }
    address = (
        "/d/rlsweep-sweep?${datasource:queryparam}&${__url_time_range}"
        "&var-namespace=${__data.fields.Namespace}&var-sweep=${__data.fields.Sweep}"
    )
    stalled = {"0": {"text": "no"}, "1": {"text": "yes", "color": "red"}}
    return (
        listing("Sweeps", columns, {"sweep_namespace": "Namespace", "sweep": "Sweep", "phase": "Phase"}, width=24)
        .override_by_name("Sweep", [setting("links", [{"title": "Open", "url": address}])])
        .override_by_name("Progress", [setting("unit", "percentunit"), setting("decimals", 0)])
        .override_by_name("Steps/s", [setting("unit", "short")])
        .override_by_name("Finish", [setting("unit", "dateTimeFromNow")])
        .override_by_name("Stalled", [setting("mappings", [{"type": "value", "options": stalled}])])
    )


def overview():
    name = "{{sweep_namespace}}/{{sweep}}"
    passes = f"histogram_quantile(0.95, sum by (le) (rate({Metric.PASS_SECONDS}_bucket[$__rate_interval])))"
    errors = f"sum by (source) (rate({Metric.ERRORS}[$__rate_interval]))"
    health = {"leading": f"sum({Metric.LEADING})", "store reachable": f"min({Metric.STORE_UP})"}
    running = each(Metric.PHASE, where=['phase="Running"'])
    return (
        board("rlsweep: overview", "rlsweep-overview", several=True)
        .with_panel(figure("Sweeps running", f"sum({running})"))
        .with_panel(figure("Sweeps stalled", f"sum({each(Metric.STALLED)})", alarm=True))
        .with_panel(figure("Trials running", "sum({})".format(each(Metric.TRIALS, where=['state="Running"']))))
        .with_panel(
            figure("Trials failed", "sum({})".format(each(Metric.TRIALS, where=['state="Failed"'])), alarm=True)
        )
        .with_panel(figure("GPU-hours", f"sum({each(Metric.GPU_SECONDS)}) / 3600"))
        .with_panel(figure("Snapshots", f"sum({each(Metric.SNAPSHOT_BYTES)})", "bytes"))
        .with_panel(sweeps_table())
        .with_panel(trials_by_state())
        .with_panel(graph("Steps per second", {name: f"{each(Metric.STEPS_PER_SECOND)} > 0"}))
        .with_panel(graph("GPUs held", {"{{sweep_namespace}}": f"sum by (sweep_namespace) ({each(Metric.GPUS)})"}))
        .with_row(dashboard.Row("Operator"))
        .with_panel(graph("Health", health).min(0).decimals(0))
        .with_panel(graph("Time to reconcile a Sweep", {"95th percentile": passes}, "s"))
        .with_panel(graph("Errors per second", {"{{source}}": errors}))
    )


def one_sweep():
    trouble = f'label_replace({each(Metric.STALLED, "reason")}, "reason", "None", "reason", "")'
    leaders = {"Score": each(Metric.LEADER_SCORE, "task", "rank", "variant")}
    headings = {"sweep_namespace": "", "sweep": "", "task": "Task", "rank": "Rank", "variant": "Variant"}
    best = {"{{task}}: {{metric}}": each(Metric.BEST_SCORE, "task", "metric")}
    setbacks = {"retries": each(Metric.RETRIES), "preemptions": each(Metric.DISRUPTIONS)}
    return (
        board("rlsweep: one Sweep", "rlsweep-sweep", several=False)
        .with_variable(variable("task", "task", series(Metric.LEADER_CURVE), several=True))
        .with_panel(figure("Phase", f"{each(Metric.PHASE, 'phase')} == 1", named_by="{{phase}}"))
        .with_panel(figure("Trouble", trouble, named_by="{{reason}}", alarm=True))
        .with_panel(figure("Progress", progress(), "percentunit"))
        .with_panel(figure("Finish", f"{each(Metric.FINISH)} * 1000", "dateTimeFromNow"))
        .with_panel(figure("Last snapshot", f"{each(Metric.LAST_SNAPSHOT)} * 1000", "dateTimeFromNow"))
        .with_panel(figure("GPU-hours", f"{each(Metric.GPU_SECONDS)} / 3600"))
        .with_panel(listing("Leaders", leaders, headings, width=12))
        .with_panel(graph("Best score", best, width=12))
        .with_panel(trials_by_state())
        .with_panel(graph("Steps", {"done": each(Metric.STEPS_DONE), "planned": each(Metric.STEPS_PLANNED)}))
        .with_panel(graph("Steps per second", {"all trials": each(Metric.STEPS_PER_SECOND)}))
        .with_panel(graph("Jobs and GPUs", {"Jobs": each(Metric.WORKERS), "GPUs": each(Metric.GPUS)}).decimals(0))
        .with_panel(graph("Retries and preemptions", setbacks).decimals(0))
        .with_panel(graph("Snapshots", {"stored": each(Metric.SNAPSHOT_BYTES)}, "bytes"))
        .with_row(dashboard.Row("Learning curves"))
        .with_panel(learning_curves())
    )


def to_json(builder):
    built = builder.build()
    for number, item in enumerate(built.panels, 1):
        item.id_val = number
    return json.dumps(built, cls=JSONEncoder, indent=2) + "\n"


def render():
    """The text of each file."""
    # Grafana escapes only variables that take several values, and a Sweep's name may hold a dot.
    exact = to_json(one_sweep()).replace("sweep=~", "sweep=")
    return {"overview.json": to_json(overview()), "sweep.json": exact}


if __name__ == "__main__":
    for name, text in render().items():
        (FOLDER / name).write_text(text)
