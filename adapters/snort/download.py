"""Fetches rules from a URL. Its query may hold an oinkcode, so no message shows that."""

import http.client
import time
import urllib.error
import urllib.request
from typing import IO, Any
from urllib.parse import urlsplit

from weir.errors import WeirError

MB = 1 << 20
MOST_BYTES = 1024 * MB
# In seconds: for each answer of the server, and for the whole file.
PATIENCE, LONGEST = 60, 1800


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def shown(url: str) -> str:
    scheme, _, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}"


class Redirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, request: urllib.request.Request, *details: Any) -> Any:
        scheme = urlsplit(details[-1]).scheme
        if scheme not in ("https", request.type):
            raise urllib.error.URLError(f"it redirects from {request.type} to {scheme}")
        return super().redirect_request(request, *details)


def copy(response: http.client.HTTPResponse, file: IO[bytes]) -> None:
    deadline = time.monotonic() + LONGEST
    while file.tell() + (response.length or 0) <= MOST_BYTES:
        if not (chunk := response.read1(MB)):
            if response.length:
                raise OSError(f"the last {response.length} bytes did not come")
            return
        if time.monotonic() > deadline:
            raise OSError(f"it takes more than {LONGEST // 60} minutes")
        file.write(chunk)
    raise OSError(f"it is larger than the limit of {MOST_BYTES // MB} MB")


def fetch(url: str, file: IO[bytes]) -> None:
    try:
        if "@" in urlsplit(url).netloc:
            raise OSError("a user or password in the URL is not supported; pipe it in from curl")
        request = urllib.request.Request(url, headers={"User-Agent": "weir"})
        with urllib.request.build_opener(Redirects).open(request, timeout=PATIENCE) as response:
            copy(response, file)
        return
    except urllib.error.HTTPError as error:
        cause = f"the server answers {error.code} {error.reason}"
    except urllib.error.URLError as error:
        cause = str(error.reason)
    except (ValueError, http.client.InvalidURL):
        cause = "the URL is malformed"
    except (OSError, http.client.HTTPException) as error:
        cause = str(error)
    raise WeirError(f"cannot download {shown(url)}: {cause}")
