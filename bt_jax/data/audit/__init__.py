"""Whether collections can be trusted: their copies, leaks, overlaps and shortcuts."""

from dataclasses import dataclass

from bt_jax.data.audit.findings import Finding, list_findings
from bt_jax.data.audit.gallery import Gallery, make_galleries
from bt_jax.data.audit.pool import Pool
from bt_jax.data.audit.summary import Summary, summarise


@dataclass(frozen=True)
class Audit:
    collections: list[Summary]
    findings: list[list[Finding]]  # For each collection.
    galleries: list[Gallery]


def audit(pool: Pool) -> Audit:
    summaries = [summarise(pool, collection) for collection in pool.collections]
    return Audit(summaries, list(map(list_findings, summaries)), make_galleries(pool))
