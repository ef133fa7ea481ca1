import json
import signal

from tests.support.commands import parse_json_lines, run_command, run_in_pty, start_command


def test_tail_prints_new_event_while_send_is_still_running(deployment):
    deployment.start_worker()
    setting_values = deployment.setting_values
    deployment.put_taxonomy("acme", ["Sports"])
    deployment.put_taxonomy("beta", ["Music"])
    deployment.send_events({"id": "before", "tenant": "acme", "text": "An old text."})
    deployment.results.wait_for_records(1)
    with (
        start_command(setting_values, "tail", "--tenant", "acme") as tail,
        start_command(setting_values, "send") as send,
    ):
        try:
            assert deployment.settings.output_topic in tail.stderr.readline()  # printed once it has the end offsets
            for tenant in ("beta", "acme"):
                print(json.dumps({"id": tenant, "tenant": tenant, "text": "A new text."}), file=send.stdin, flush=True)
            assert json.loads(tail.stdout.readline())["id"] == "acme"
            for process in (tail, send):
                process.send_signal(signal.SIGINT)
                assert process.wait(60) == 130
            assert not tail.stdout.read() + tail.stderr.read()
            assert "Traceback" not in send.stderr.read()
        finally:
            tail.kill()
            send.kill()

    deployment.results.wait_for_records(3)
    events = parse_json_lines(run_command(setting_values, "tail", "--no-follow"))
    assert {event["id"] for event in events} == {"before", "beta", "acme"}
    assert len(parse_json_lines(run_command(setting_values, "tail", "--from-beginning", "--limit", 2))) == 2
    assert "Music 1.00" in run_in_pty(setting_values, "tail", "--no-follow", "--tenant", "beta")


def test_tail_dead_letters_escapes_values_and_skips_other_records(deployment):
    deployment.start_worker()
    deployment.send_events(b"\x1b[2J\xff")
    deployment.dead_letters.wait_for_records(1)
    deployment.produce_record(deployment.settings.dead_letter_topic, b"[1]")
    deployment.flush()

    result = run_command(deployment.setting_values, "tail", "--dead-letters", "--no-follow")
    assert [(row["reason"], row["value"]) for row in parse_json_lines(result)] == [("invalid_encoding", "\x1b[2J\\xff")]
    assert "is not a dead letter" in result.stderr
    terminal_output = run_in_pty(deployment.setting_values, "tail", "--dead-letters", "--no-follow")
    assert "\\x1b[2J\\xff" in terminal_output
    assert "\x1b" not in terminal_output


def test_tail_with_invalid_topic_event_reports_and_skips_it(deployment):
    deployment.produce_record(deployment.settings.output_topic, b"[1]")
    deployment.flush()
    result = run_command(deployment.setting_values, "tail", "--no-follow")
    assert "is not a topic event" in result.stderr
    assert not result.stdout
