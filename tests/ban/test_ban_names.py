"""Names of jails and nodes that the user may have misspelt."""

from lab.wire import Wire


def test_list_says_that_it_knows_no_such_name(cleanup, tmp_path):
    jail = {"preset": "sshd", "files": [tmp_path / "auth.log"]}
    node = Wire(cleanup, tmp_path, {"ban.interfaces": ["eth0"], "jails.quiet": jail}).node
    node.weir("ban", "add", "192.0.2.1", "--jail", "sshd")

    def complaint(*options):
        done = node.ask("ban", "list", *options)
        assert (done.returncode, done.stdout) == (0, "")
        return done.stderr

    assert 'no jail named "shd" has bans; these do: sshd' in complaint("--jail", "shd")
    assert 'no node named "web1"' in complaint("--origin", "web1", "--json")
    assert complaint("--jail", "quiet") == complaint("--jail", "manual") == ""
    assert node.ask("ban", "list", "--jail", "sshd").stderr == ""
