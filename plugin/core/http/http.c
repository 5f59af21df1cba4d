// SPDX-License-Identifier: GPL-2.0-only
#include "core/http/http.h"

#include <dlfcn.h>

struct weir_curl weir_curl;

int weir_http_load(struct weir_error *error)
{
    void *library = dlopen("libcurl.so.4", RTLD_LAZY);
    bool whole = library;

#define FIND(name) whole = whole && (weir_curl.name = dlsym(library, "curl_" #name));
    WEIR_CURL_CALLS(FIND)
    return whole ? 0 : weir_fail(error, ENOENT, "cannot load libcurl: %s", dlerror());
}

CURL *weir_http_open(const char *url, const char *protocols, const char *ca_file,
                     int64_t timeout_ms)
{
    CURL *curl = weir_curl.easy_init();

    if (weir_curl.easy_setopt(curl, CURLOPT_URL, url) ||
        weir_curl.easy_setopt(curl, CURLOPT_PROTOCOLS_STR, protocols) ||
        weir_curl.easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)timeout_ms) ||
        weir_curl.easy_setopt(curl, CURLOPT_NOSIGNAL, 1L) ||
        weir_curl.easy_setopt(curl, CURLOPT_USERAGENT, "weir/" WEIR_VERSION) ||
        (ca_file && weir_curl.easy_setopt(curl, CURLOPT_CAINFO, ca_file))) {
        weir_curl.easy_cleanup(curl);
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
    weir_curl.easy_setopt(curl, CURLOPT_ERRORBUFFER, detail);

    CURLcode code = weir_curl.easy_perform(curl);

    weir_curl.easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    weir_curl.easy_getinfo(curl, CURLINFO_RESPONSE_CODE, status);
    if (code == CURLE_OK)
        return 0;
    return weir_fail(error, EIO, "%s", *detail ? detail : weir_curl.easy_strerror(code));
}
