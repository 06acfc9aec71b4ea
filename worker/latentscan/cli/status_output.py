"""How `status` prints."""

from latentscan.cli.tables import percent, print_line, print_table
from latentscan.monitoring.drift import Drift
from latentscan.monitoring.status import Status
from latentscan.service.wording import counted


def print_status(status: Status) -> None:
    rows = [["Bundle", (status.active or "none") + (f", shadow {status.shadow}" if status.shadow else "")]]
    if backlog := status.backlog:
        age = f", {backlog.bytes / 1e6:,.1f} MB, the oldest {backlog.oldest_seconds or 0:,.0f} s old"
        rows.append(["Backlog", counted(backlog.documents, "document") + (age if backlog.documents else "")])
        if backlog.files:
            rows.append(["", f"of which {counted(backlog.files, 'file')} to read"])
        rows.append(["Throughput", f"{status.documents_per_second:,.1f} documents/s over the last minute"])
    if failures := status.failures:
        rows.append(["Failures", counted(failures.documents, "document")])
        rows += [["", f"{documents:,}: {cause[:200]}"] for cause, documents in failures.commonest.items()]
    if (stale := status.stale) and stale.documents:
        rows.append(["Stale", f"{counted(stale.documents, 'document')}; `latentscan rescan` renews their verdicts"])
        reasons = {
            "scored by another version": stale.other_version,
            "scored by another release's rules, or another LATENTSCAN_EARLY_EXIT": stale.other_rules,
            "scored only by a version that was rolled back": stale.withdrawn,
        }
        rows += [["", f"{documents:,}: {reason}"] for reason, documents in reasons.items() if documents]
    for rescan in status.rescans:
        if rescan.waiting or rescan.failed:
            rows.append(["Rescan", f"{rescan.version}: {rescan.waiting:,} texts waiting, {rescan.failed:,} failed"])
    print_table(rows)
    if status.workers:
        print_line()
        workers = [
            [
                worker.name,
                worker.device,
                worker.bundle_in_words,
                worker.shadow and f"{worker.shadow} ({worker.shadow_share:.0%})",
                f"{worker.documents_per_second:,.1f}",
                worker.metrics_url,
            ]
            for worker in status.workers
        ]
        print_table(workers, header=["WORKER", "DEVICE", "BUNDLE", "SHADOW", "DOCUMENTS/S", "METRICS"])
    if status.recent:
        _print_drift(status.recent)
    if status.problems:
        print_line()
        print_line("PROBLEMS")
        for problem in status.problems:
            print_line(f"- {problem}")


def _print_drift(recent: Drift) -> None:
    print_line()
    rows = [["Flag rate", percent(recent.flag_rate), percent(recent.false_alarm_rate)]]
    for each in recent.scores:
        calibrated = None if each.calibrated is None else f"{each.calibrated:.2f}"
        rows.append([f"Score, {100 * each.quantile:g}th percentile", f"{each.recent:.2f}", calibrated])
    print_table(rows, header=[f"LAST {counted(recent.documents, 'document').upper()}", "NOW", "CALIBRATED"])
