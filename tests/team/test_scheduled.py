"""The morning inbox as a scheduled job, as docs/scheduled.md has it."""

DAY = "2026-03-09"


def test_the_command_tells_waiting_from_failed_and_the_inbox_finishes_the_day(example, server, mailbox, serve):
    def job(day):
        return example.cli(f"""run morning --live --key {day} --data '{{"day": "{day}"}}'""").code

    assert (job(DAY), job(DAY), job("yesterday")) == (3, 3, 1)
    assert "morning" in example.cli("runs --status waiting --name morning").output
    inbox = serve(example)
    requests = inbox.requests()
    assert {inbox.decide(each["id"]).status_code for each in requests} == {200}
    assert job(DAY) == 0 and len(mailbox.mails) == len(requests) + 1 == len(server.requests) + 1


def test_papermill_passes_while_replies_wait_and_fails_with_the_run(example, server):
    def job(day):
        return example.papermill("-p", "live", "True", "-r", "day", day, name="morning-inbox.ipynb").code

    assert (job(DAY), job("yesterday")) == (0, 1)
