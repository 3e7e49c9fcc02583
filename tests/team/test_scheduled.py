"""The morning inbox as a scheduled script, as docs/scheduled.md has it."""

DAY = "2026-03-09"


def test_the_command_tells_waiting_from_failed_and_the_inbox_finishes_the_day(example, server, mailbox, serve):
    def script(day):
        return example.cli(f"""run morning --live --key {day} --data '{{"day": "{day}"}}'""").code

    assert (script(DAY), script(DAY), script("yesterday")) == (3, 3, 1)
    assert "morning" in example.cli("runs --status waiting --name morning").output
    inbox = serve(example)
    requests = inbox.requests()
    assert {inbox.decide(each["id"]).status_code for each in requests} == {200}
    assert script(DAY) == 0 and len(mailbox.mails) == len(requests) + 1 == len(server.requests) + 1


def test_papermill_passes_while_replies_wait_and_fails_with_the_run(example, server):
    def script(day):
        return example.papermill("-p", "live", "True", "-r", "day", day, name="morning-inbox.ipynb").code

    assert (script(DAY), script("yesterday")) == (0, 1)
