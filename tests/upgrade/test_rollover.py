"""From the released program to this one, by the manual's steps and under load. Run by `make test-upgrade`."""

import pytest

from support import TO_CLIENT, nats_frames

from .site import Site


@pytest.mark.deadline(900)
@pytest.mark.parametrize("old_end", ["stopped", "killed with events stored and not marked"])
def test_nothing_is_lost_doubled_or_reordered(lab, old_end):
    site = Site(lab)
    env, wire = site.env, lab.proxy(site.env.nats.port, framing=nats_frames)

    def start_mirror():
        return env.spawn("mirror", "account", "--target-url", site.copy.database_url)

    with site.traffic:
        publishers = [env.start(database_url=env.url("relay"), nats_url=f"nats://127.0.0.1:{wire.port}")
                      for _ in range(2)]
        mirror = start_mirror()
        site.wait_flowing()
        if old_end != "stopped":
            wire.swallow(TO_CLIENT)
            site.traffic.wait(lambda: env.js.count() > 1 + env.one(
                "SELECT count(*) FROM outbox.events WHERE state IN ('sent', 'skipped')"), "an unmarked event")

        site.take_new_program()
        site.migrate(env)
        site.traffic.wait_turns()
        site.migrate(site.reader)
        for old in publishers:
            env.start(database_url=env.url("relay")).wait_log("connected to PostgreSQL")
            if old_end == "stopped":
                old.stop()
            else:
                old.kill()
        mirror.stop()
        start_mirror()
        site.wait_flowing()
        site.assert_whole()
