"""Download a wiki's latest finished dump. Interrupted downloads resume, and each file's SHA-1 is verified."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import httpx
from pydantic import BaseModel, Field, StringConstraints, ValidationError
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from topicstream.schemas.errors import TopicstreamError

MAX_ATTEMPTS_WITHOUT_PROGRESS = 5
INITIAL_BACKOFF_SECONDS = 2.0

_USER_AGENT = "topicstream (wiki build)"  # Wikimedia rejects the default user agents of HTTP libraries
_REQUIRED_JOB = "articlesdump"
# The page table is not downloaded, because the complete XML dump contains every category page.
_JOBS = (_REQUIRED_JOB, "pagepropstable", "linktargettable", "categorylinkstable")

_ProgressCallback = Callable[[str, int, int], None]  # stage, completed bytes, total bytes


class _FileInfo(BaseModel):
    size: int = 0
    sha1: str = ""


class _DumpJob(BaseModel):
    status: str
    files: dict[Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")], _FileInfo] = Field(default_factory=dict)


class _DumpStatus(BaseModel):
    """The fields of dumpstatus.json that the download uses."""

    jobs: dict[str, _DumpJob]


def download_dump(
    wiki: str, output_directory: Path, *, mirror: str, date: str | None, report_progress: _ProgressCallback
) -> list[Path]:
    """Download the dump of `wiki` from `mirror` to `output_directory`, and return the paths of its files.

    If `date` is None, the latest finished dump is used.
    """
    if not re.fullmatch(r"[a-z0-9_]+", wiki):
        raise TopicstreamError(f"--wiki {wiki!r} is not a wiki's database name, such as simplewiki or dewiki.")
    if date is not None and not re.fullmatch(r"\d{8}", date):
        raise TopicstreamError(f"--date {date!r} is not in the format YYYYMMDD, such as 20260101.")
    base_url = f"{mirror.rstrip('/')}/{wiki}"
    headers = {"User-Agent": _USER_AGENT, "Accept-Encoding": "identity"}
    try:
        with httpx.Client(base_url=base_url, headers=headers, timeout=60, follow_redirects=True) as client:
            date, files = _find_finished_dump(client, date)
            output_directory.mkdir(parents=True, exist_ok=True)
            for name, file_info in files.items():
                _download_file(client, f"{date}/{name}", output_directory / name, file_info, report_progress)
    except httpx.HTTPStatusError as error:
        raise TopicstreamError(f"{error.request.url} returned HTTP {error.response.status_code}.") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise TopicstreamError(f"The download of {wiki} failed: {error}. Run the command again to resume.") from None
    return [output_directory / name for name in files]


def _find_finished_dump(client: httpx.Client, date: str | None) -> tuple[str, dict[str, _FileInfo]]:
    """Return the date and the files of the dump of `date`, or of the latest finished dump if `date` is None."""
    dates = [date] if date else re.findall(r'href="(\d{8})/?"', client.get("").raise_for_status().text)
    for candidate_date in sorted(dates, reverse=True):
        response = client.get(f"{candidate_date}/dumpstatus.json")
        if response.status_code == 404:
            continue
        try:
            jobs_by_name = _DumpStatus.model_validate_json(response.raise_for_status().content).jobs
        except ValidationError:
            raise TopicstreamError(f"{response.url} is not a valid dump status file.") from None
        jobs = [jobs_by_name[name] for name in _JOBS if name in jobs_by_name]
        if _REQUIRED_JOB in jobs_by_name and all(job.status == "done" for job in jobs):
            return candidate_date, {name: file_info for job in jobs for name, file_info in job.files.items()}
    raise TopicstreamError(f"{client.base_url} has no finished dump{f' for --date {date}' if date else ''}.")


def _download_file(
    client: httpx.Client, url: str, path: Path, file_info: _FileInfo, report_progress: _ProgressCallback
) -> None:
    """Download `url` to `path` through a .part file, unless `path` already matches `file_info.sha1`."""
    if path.exists() and _compute_sha1(path) == file_info.sha1:
        return
    partial_path = path.with_name(path.name + ".part")
    partial_path.touch()
    for attempt in Retrying(
        retry=retry_if_exception(_is_retriable),
        stop=stop_after_attempt(MAX_ATTEMPTS_WITHOUT_PROGRESS),
        wait=wait_exponential(INITIAL_BACKOFF_SECONDS),
        reraise=True,
    ):
        if (start_offset := partial_path.stat().st_size) >= file_info.size:
            break
        with attempt:
            _download_remainder(client, url, partial_path, file_info.size, report_progress)
        if partial_path.stat().st_size > start_offset:
            attempt.retry_state.attempt_number = 1  # progress resets both the attempt limit and the backoff
    if _compute_sha1(partial_path) != file_info.sha1:
        partial_path.unlink()
        raise TopicstreamError(
            f"{path.name} does not match its checksum (SHA-1 {file_info.sha1}) and was deleted. Run the command again."
        )
    partial_path.replace(path)


def _is_retriable(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.status_code not in (401, 403, 404)
    return isinstance(error, httpx.TransportError)


def _download_remainder(
    client: httpx.Client, url: str, partial_path: Path, total_bytes: int, report_progress: _ProgressCallback
) -> None:
    """Append the missing bytes of `url` to `partial_path`. Stop if the response exceeds `total_bytes`."""
    with client.stream("GET", url, headers={"Range": f"bytes={partial_path.stat().st_size}-"}) as response:
        # A server that ignores the Range header returns 200 and the entire file.
        is_partial_content = response.raise_for_status().status_code == 206
        with partial_path.open("ab" if is_partial_content else "wb") as file:
            for chunk in response.iter_raw():
                file.write(chunk)
                report_progress(f"Downloading {partial_path.stem}", file.tell(), total_bytes)
                if file.tell() > total_bytes:
                    return


def _compute_sha1(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()
