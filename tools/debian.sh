# shellcheck shell=bash
# Fetches Debian packages into a folder. Nothing is installed and apt's own state is untouched.

say() { echo "weir: $*" >&2; }
die() { say "$@"; exit 1; }

codename() { sed -n 's/^VERSION_CODENAME=//p' /etc/os-release; }

debian_mirror() {
    # shellcheck disable=SC2016 # apt expands the field
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $(codename)" |
        sed -n 1p
}

# apt_use DIR SUITE...: makes private_apt work on these suites, with its state in DIR.
apt_use() {
    local dir=$1 mirror suite keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    shift
    mirror=$(debian_mirror)
    [ -n "$mirror" ] || die "apt knows no Debian mirror: run 'apt-get update' on Debian 12 or 13"
    mkdir -p "$dir"/{lists/partial,archives/partial,none}
    : >"$dir/status"
    for suite; do
        echo "deb [signed-by=$keyring] $mirror $suite main"
        echo "deb-src [signed-by=$keyring] $mirror $suite main"
    done >"$dir/sources.list"
    APT_OPTIONS=(-o "Dir::State=$dir" -o "Dir::State::status=$dir/status" -o "Dir::Cache=$dir"
        -o "Dir::Etc::sourcelist=$dir/sources.list" -o "Dir::Etc::sourceparts=$dir/none"
        -o "Dir::Etc::preferencesparts=$dir/none" -o "APT::Sandbox::User=$(id -un)"
        -o Acquire::Languages=none -o Acquire::Retries=3)
    private_apt update
}

private_apt() { apt-get "${APT_OPTIONS[@]}" -qq -y "$@" >/dev/null; }
private_apt_cache() { apt-cache "${APT_OPTIONS[@]}" "$@"; }

# Sets SCRATCH to a folder that goes away with the script.
use_scratch() {
    SCRATCH=$(mktemp -d)
    trap 'rm -rf "$SCRATCH"' EXIT
}
