"""A worker's HTTP port: Prometheus metrics at /metrics and a health check at /health."""

import errno
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from wsgiref.simple_server import WSGIServer
from wsgiref.types import StartResponse, WSGIEnvironment

import structlog
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, make_wsgi_app, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import Engine

from latentscan.errors import LatentscanError
from latentscan.monitoring.heartbeat import AREAS, WorkerReport
from latentscan.monitoring.status import Status, gather
from latentscan.queue import Queue
from latentscan.settings import Settings

log = structlog.get_logger()

PORTS_TO_TRY = 64  # workers on one host take consecutive ports
COUNTERS = {
    "documents": "Queue entries settled, repeats and errors included",
    "errors": "Documents stored as errors",
    "scored": "Live texts scored by the active bundle",
    "flagged": "Live texts that it flagged",
    "tokens": "Tokens in the live texts that it scored",
    "files": "Queued files read",
    "store_failures": "Times that Postgres did not take a batch",
    "shadow_scored": "Live texts scored by the shadow",
    "shadow_skipped": "Live texts that the shadow was too busy for",
    "shadow_failures": "Times that the shadow failed",
}


class MetricsServer(Collector):
    def __init__(
        self,
        settings: Settings,
        engine: Engine | None,
        report: Callable[[], WorkerReport],
        verdicts: Callable[[], Mapping[str, Counter[str]]] = dict,
    ) -> None:
        self._queue, self._engine, self._report, self._verdicts = Queue(settings), engine, report, verdicts
        metrics = CollectorRegistry()
        metrics.register(self)
        ProcessCollector(registry=metrics)
        self._serve_metrics = make_wsgi_app(metrics)
        host = settings.metrics_host
        self._server = _listen(host, settings.metrics_port, metrics)
        self._server.set_app(self._answer)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._server.server_port}/metrics"
        log.info("serving metrics", url=self.url)

    def _answer(self, request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if request["PATH_INFO"] == "/metrics":
            body: Iterable[bytes] = self._serve_metrics(request, start_response)
            return body
        if request["PATH_INFO"] != "/health":
            status, text = "404 Not Found", b"try /metrics or /health\n"
        elif self._report().obstacle:  # `latentscan health` has the cause; this port has no login
            status, text = "503 Service Unavailable", b"not ready\n"
        else:
            status, text = "200 OK", b"ok\n"
        start_response(status, [("Content-Type", "text/plain")])
        return [text]

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[Metric]:
        report = self._report()
        yield from worker_metrics(report)
        yield verdict_metric(self._verdicts())
        # Without the registry: it would cost an S3 request a scrape, and `problem` already says when it is down.
        yield from service_metrics(gather(self._queue, self._engine, registry=None))


def worker_metrics(report: WorkerReport) -> Iterator[Metric]:
    info = _gauge("worker_info", "This worker's bundles and device", ("bundle", "shadow", "device"))
    info.add_metric([report.bundle or "", report.shadow or "", report.device or ""], 1)
    yield info
    yield _single("worker_healthy", "1 if this worker can scan", report.obstacle is None)
    problems = {area: area in report.problems for area in AREAS}
    yield _by("area", "worker_problem", "1 while this worker has a problem there", problems)
    for name, meaning in COUNTERS.items():
        yield CounterMetricFamily(f"latentscan_worker_{name}", meaning, report.totals.get(name, 0))


def verdict_metric(verdicts: Mapping[str, Counter[str]]) -> Metric:
    meaning = "Documents stored, by their verdict after policies, approvals and reviews"
    counter = CounterMetricFamily("latentscan_worker_verdicts", meaning, labels=("namespace", "verdict"))
    for namespace, counts in verdicts.items():
        for verdict in ("clean", "injected", "error"):
            counter.add_metric([namespace, verdict], counts[verdict])
    return counter


def service_metrics(status: Status) -> Iterator[Metric]:
    """The same from every worker. What cannot be read now is left out rather than given as zero."""
    if backlog := status.backlog:
        yield _single("workers", "Workers with a heartbeat", len(status.workers))
        yield _single("documents_per_second", "All workers, over the last minute", status.documents_per_second)
        yield _single("backlog_documents", "Documents in the queue", backlog.documents)
        yield _single("backlog_files", "How many of them are files that have yet to be read", backlog.files)
        yield _single("backlog_bytes", "Their size", backlog.bytes)
        yield _single("backlog_age_seconds", "How long the oldest has waited", backlog.oldest_seconds or 0)
        yield _single("redis_unsafe_settings", "Settings that can lose the queue", len(status.unsafe_redis_settings))
    if status.stale:
        yield _single("stale_documents", "Documents whose verdict a rescan would renew", status.stale.documents)
    if status.failures:
        yield _single("failed_documents", "Documents whose verdict is error", status.failures.documents)
    for rescan in status.rescans[:1]:
        yield _by("bundle", "active_bundle", "The version that Postgres has as active", {rescan.version: 1})
        yield _by("state", "rescan_texts", "In the rescan queue", {"waiting": rescan.waiting, "failed": rescan.failed})
    if recent := status.recent:
        yield _single("recent_documents", "Documents behind the recent figures", recent.documents)
        yield _single("recent_flag_rate", "Share of them that the active bundle flags", recent.flag_rate)
        yield _by("quantile", "recent_score", "Their scores", {str(q.quantile): q.recent for q in recent.scores})
        if recent.false_alarm_rate is not None:
            calibrated = {str(q.quantile): q.calibrated for q in recent.scores if q.calibrated is not None}
            yield _by("quantile", "calibrated_score", "Scores of the clean documents at calibration", calibrated)
            yield _single("calibrated_false_alarm_rate", "What the threshold was set for", recent.false_alarm_rate)
            yield _single("drifting", "1 if recent scores are well above the calibration", recent.drifting)


def _gauge(name: str, meaning: str, labels: tuple[str, ...]) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"latentscan_{name}", meaning, labels=labels)


def _single(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"latentscan_{name}", meaning, value)


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> Metric:
    gauge = _gauge(name, meaning, (label,))
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


def _listen(host: str, first_port: int, metrics: CollectorRegistry) -> WSGIServer:
    for port in range(first_port, min(first_port + PORTS_TO_TRY, 2**16)):
        try:
            return start_http_server(port, host, metrics)[0]
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise LatentscanError(
                    f"Cannot serve metrics on {host}:{port}: {error.strerror}. "
                    "Check LATENTSCAN_METRICS_HOST and LATENTSCAN_METRICS_PORT."
                ) from error
    raise LatentscanError(f"No port is free for metrics from {first_port} on. Set LATENTSCAN_METRICS_PORT; 0 is any.")
