// SPDX-License-Identifier: GPL-2.0-only
#include "core/http/http.h"

CURL *weir_http_open(const char *url, const char *protocols, const char *ca_file,
                     int64_t timeout_ms)
{
    CURL *curl = curl_easy_init();

    if (curl_easy_setopt(curl, CURLOPT_URL, url) ||
        curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, protocols) ||
        curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)timeout_ms) ||
        curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) ||
        curl_easy_setopt(curl, CURLOPT_USERAGENT, "weir/" WEIR_VERSION) ||
        (ca_file && curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file))) {
        curl_easy_cleanup(curl);
        return NULL;
    }
    return curl;
}

int weir_http_perform(CURL *curl, long *status, struct weir_error *error)
{
    char detail[CURL_ERROR_SIZE] = "";

    *status = 0;
    if (!curl)
        return weir_fail(error, ENOMEM, "libcurl cannot prepare the request");
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);

    CURLcode code = curl_easy_perform(curl);

    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, status);
    if (code == CURLE_OK)
        return 0;
    return weir_fail(error, EIO, "%s", *detail ? detail : curl_easy_strerror(code));
}
