"""`threadhand usage`: what was spent, and on what."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import cast

from gateway.cli.loading import load_and_start_log
from gateway.cli.reports.grouping import Grouping
from gateway.cli.reports.options import Period, ReportFormat
from gateway.cli.reports.reading import open_database
from gateway.cli.reports.tables import Row, print_csv, print_table
from gateway.store import ledger, repository_reports
from gateway.store.ledger import Spend
from gateway.store.repository_reports import NO_REPOSITORY, PullRequestSpend, RepositorySpend
from gateway.store.sql import Sql

_LONGEST_BAR = 24
# These have more columns than the others, so a script gets them only when it asks for one.
_WIDER_RECORDS: dict[Grouping, type[Spend]] = {
    Grouping.REPOSITORY: RepositorySpend,
    Grouping.PULL_REQUEST: PullRequestSpend,
}


async def usage(
    env_file: Path | None,
    by: Grouping | None,
    *,
    since: str,
    until: str,
    as_json: bool,
    as_csv: bool,
) -> None:
    report_format = ReportFormat.from_flags(as_json, as_csv)
    period = Period.from_options(since, until)
    first_day = period.start.date().isoformat()
    last_day = period.end.date().isoformat()
    groupings = [by] if by else _default_groupings(report_format)
    settings = load_and_start_log(env_file, quiet=True)
    async with open_database(settings) as db:
        spends_by_grouping = {
            grouping: await db.read(_report, grouping, first_day, last_day)
            for grouping in groupings
        }

    rows: list[Row] = []
    for grouping, spends in spends_by_grouping.items():
        rows += [{"by": grouping, **asdict(spend)} for spend in spends]

    if report_format is ReportFormat.JSON:
        print(json.dumps(rows))
    elif report_format is ReportFormat.CSV:
        record = _WIDER_RECORDS.get(groupings[0], Spend)
        print_csv(["by", *(field.name for field in fields(record))], rows)
    elif rows:
        for grouping, spends in spends_by_grouping.items():
            if spends:
                print_table(f"{_title(grouping)}, since {first_day}", _table(grouping, spends))
    elif by is Grouping.PULL_REQUEST:
        print(f"No pull request was merged since {first_day}.")
    else:
        print(f"Nothing was spent since {first_day}.")


def _default_groupings(report_format: ReportFormat) -> list[Grouping]:
    if report_format is ReportFormat.TABLE:
        return list(Grouping)
    return [grouping for grouping in Grouping if grouping not in _WIDER_RECORDS]


def _report(db: Sql, by: Grouping, since: str, until: str) -> Sequence[Spend]:
    if by is Grouping.REPOSITORY:
        return repository_reports.by_repository(db, since, until)
    if by is Grouping.PULL_REQUEST:
        return repository_reports.merged_pull_requests(db, since, until)
    return ledger.report(db, cast(ledger.Grouping, by.value), since, until)


def _title(grouping: Grouping) -> str:
    return "Merged pull requests" if grouping is Grouping.PULL_REQUEST else f"By {grouping}"


def _table(grouping: Grouping, spends: Sequence[Spend]) -> list[Row]:
    """Each row ends in a bar that shows its cost, or its tokens when no cost is known."""
    token_counts = [spend.total_tokens for spend in spends]
    costs = [spend.cost_usd or 0 for spend in spends]
    bars = _bars(costs if any(costs) else token_counts)
    return [
        {
            **_first_cells(grouping, spend),
            "turns": spend.turns,
            "tokens": f"{spend.total_tokens:,}",
            "cost": spend.cost_in_words,
            "": bar,
        }
        for spend, bar in zip(spends, bars, strict=True)
    ]


def _first_cells(grouping: Grouping, spend: Spend) -> Row:
    if isinstance(spend, RepositorySpend):
        return {
            "repository": spend.name or NO_REPOSITORY,
            "pull_requests_opened": spend.pull_requests_opened,
            "merged": spend.pull_requests_merged,
        }
    if isinstance(spend, PullRequestSpend):
        return {
            "pull_request": spend.name,
            "repository": spend.repository or NO_REPOSITORY,
            "merged": spend.merged_on,
        }
    return {grouping: spend.name or spend.key}


def _bars(amounts: Sequence[float]) -> list[str]:
    if not any(amounts):
        return ["" for _ in amounts]
    largest = max(amounts)
    return ["█" * round(_LONGEST_BAR * amount / largest) for amount in amounts]
