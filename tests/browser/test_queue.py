import pytest
from playwright.sync_api import expect
from support.model_server import says
from support.morning import Inbox
from support.post_room import PostRoom

LONG = "\n".join(f"Line {n} of a long draft." for n in range(150))


@pytest.fixture
def room(folder, server):
    return PostRoom(folder, server)


def mapping(ids, what="pipeline('mail')"):
    frame = f"pd.DataFrame({{'id': {list(ids)!r}, 'amount': 1}})"
    return f"import pandas as pd\nbatch = na.load().{what}.map({frame}, live=True, key='id')\nbatch.review()"


class Queue:
    def __init__(self, nb, at=1):
        self.nb, self.output = nb, nb.output(at)
        self.root = self.output.locator(".nq")
        self.row, self.messages = self.root.locator(".nq-heading"), self.root.locator(".nq-messages")
        self.note = self.root.get_by_label("Note")
        self.root.focus()

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def line(self, at):
        return self.root.get_by_label("Rows").locator(f"[aria-posinset='{at + 1}']")

    def press(self, *keys):
        expect(self.root).not_to_have_attribute("data-settling", "")
        for key in keys:
            self.nb.page.keyboard.press(key)

    def edit(self, text):
        self.press("e")
        self.root.get_by_label("reply").fill(text)
        self.press("Escape")


def opened(nb):
    nb.run(0, 1)
    return Queue(nb)


def test_thirty_rows_take_one_key_each_while_the_kernel_is_busy(lab, room, first_cell):
    ids, keys = [f"T{n:02}" for n in range(30)], "aas" * 10
    hold = "import time\nwhile not os.path.exists('go'): time.sleep(0.05)"
    with lab.open(room.folder.path, [first_cell, mapping(ids), hold]) as nb:
        queue = opened(nb)
        nb.select(2)
        nb.page.evaluate("() => { window.jupyterapp.commands.execute('notebook:run-cell') }")
        expect(nb.page.locator(".jp-InputPrompt").nth(2)).to_contain_text("*")
        queue.root.focus()
        places = set()
        for name, key in zip(ids, keys, strict=True):
            expect(queue.root.get_by_role("region", name="Row")).to_contain_text(name)
            places.add(str([queue.button(each).bounding_box() for each in ("Approve", "Skip for good", "Next")]))
            queue.press(key)
        assert len(places) == 1
        expect(queue.root).to_be_focused()
        expect(queue.root).to_contain_text("0 of 30 decided, 30 staged")
        expect(queue.button("Send 30 staged")).to_be_visible()
        assert (room.sent, nb.page.locator(".jp-Cell").count()) == ([], 3)
        queue.press("Control+Enter", "Control+Enter")
        room.folder.write("go", "")
        expect(queue.output).to_contain_text("30 rows, 20 completed, 10 skipped")
    assert [name for name, *_ in room.sent] == [name for name, key in zip(ids, keys, strict=True) if key == "a"]


def test_a_decision_an_edit_and_a_note_can_be_changed_and_outlive_a_reload_and_a_restart(lab, room, first_cell):
    with lab.open(room.folder.path, [first_cell, mapping("ABC"), "print(batch.frame['note'].tolist())"]) as nb:
        queue = opened(nb)
        queue.button("Approve").dblclick(delay=120)
        expect(queue.row).to_contain_text("B waiting")
        queue.button("Previous").click()
        expect(queue.row).to_contain_text("A will approve")
        queue.button("Undo").click()
        expect(queue.button("Send 0 staged")).to_be_disabled()
        queue.button("Skip for good").click()

        queue.edit("50 euros")
        queue.note.fill("Checked <b>twice</b>")
        queue.button("Next").click()
        expect(queue.note).to_have_value("")
        queue.button("Previous").click()
        expect(queue.root.get_by_label("reply")).to_have_value("50 euros")
        expect(queue.note).to_have_value("Checked <b>twice</b>")
        queue.button("Approve").click()

        nb.wait_until_idle()
        nb.save_and_reload()
        expect(queue.button("Send 2 staged")).to_be_visible()
        expect(queue.row).to_contain_text("C waiting")
        expect(queue.output).not_to_contain_text("model not found")
        nb.restart_kernel()
        expect(queue.messages).to_contain_text("The kernel has restarted")
        nb.save_and_reload()
        expect(queue.output).to_contain_text("run the same map and call review() again")
        queue = opened(nb)
        expect(queue.row).to_contain_text("C waiting")
        queue.line(1).click()
        expect(queue.root.get_by_label("reply")).to_have_value("50 euros")
        assert room.sent == []
        queue.button("Send 2 staged").dblclick()
        expect(queue.messages).to_contain_text("with an edit: Checked <b>twice</b>")
        expect(queue.button("Approve")).to_be_disabled()
        expect(queue.line(0)).to_contain_text("skipped")
        expect(nb.run(2)).to_contain_text("'Checked <b>twice</b>'")
    assert room.sent == [("B", 1, "50 euros")]


def test_a_failed_write_shows_under_its_own_row_beside_the_buttons(lab, room, first_cell):
    room.drafts(LONG)
    room.code(
        "    note(id,", "    print('mailing', id)\n    if id == 'A':\n        raise OSError('no route')\n    note(id,"
    )
    with lab.open(room.folder.path, [first_cell, mapping("ABC")]) as nb:
        nb.page.set_viewport_size({"width": 1250, "height": 800})
        queue = opened(nb)
        queue.press("a", "a")
        queue.button("Send 2 staged").click()
        expect(queue.row).to_contain_text("A failed")
        error = queue.messages.locator(".nc-bad")
        expect(error).to_contain_text("no route")
        expect(error).to_contain_text("--again")
        expect(error).to_be_in_viewport(ratio=1)
        expect(queue.button("Approve")).to_be_in_viewport()
        expect(queue.messages).to_contain_text("mailing B")
        queue.press("j")
        expect(queue.row).to_contain_text("B approved")
        expect(queue.messages).not_to_contain_text("no route")
        queue.button("1 needs attention").click()
        expect(error).to_contain_text("no route")
    assert [name for name, *_ in room.sent] == ["B"]


def test_a_row_that_expired_or_was_decided_elsewhere_says_so(lab, room, first_cell):
    room.config("modules:", "timeouts: {operator_approval: 1h}\nmodules:")
    elsewhere = "batch.decide(batch.pending.head(1).assign(decision='skip', note='A duplicate'));"
    later = "import time\nnow = time.time\ntime.time = lambda: now() + 7200 * os.path.exists('later')"
    with lab.open(room.folder.path, [first_cell, mapping("ABC"), elsewhere, later]) as nb:
        queue = opened(nb)
        queue.press("a")
        nb.wait_until_idle()
        nb.run(2, 3)
        queue.button("1 needs attention").click()
        expect(queue.messages).to_contain_text(": A duplicate")
        expect(queue.messages).to_contain_text("The approval that was staged here was not sent")

        queue.press("j")
        queue.edit("Mended.")
        queue.press("a")
        nb.wait_until_idle()
        room.folder.write("later", "")
        queue.button("Send 1 staged").click()
        expect(queue.row).to_contain_text("B expired")
        expect(queue.messages).to_contain_text("Nobody decided in time")
        queue.button("Reopen").click()
        expect(queue.row).to_contain_text("B waiting")
        expect(queue.root.get_by_label("reply")).to_have_value("Mended.")
        expect(queue.button("Send 0 staged")).to_be_disabled()
        assert room.sent == []
        queue.press("a", "Control+Enter")
        expect(queue.line(1)).to_contain_text("approved")
    assert (room.sent, len(room.server.requests)) == ([("B", 1, "Mended.")], 3)


def test_a_rewrite_asks_for_its_note_and_comes_back_undecided(lab, room, first_cell):
    with lab.open(room.folder.path, [first_cell, mapping("AB")]) as nb:
        queue = opened(nb)
        room.drafts("So sorry.")
        queue.press("r")
        nb.page.keyboard.type("a bit sadder")
        queue.press("Enter")
        expect(queue.line(0)).to_contain_text("will rewrite")
        queue.press("Control+Enter")
        expect(queue.row).to_contain_text("A waiting")
        expect(queue.root).to_contain_text("So sorry.")
        expect(queue.messages).to_contain_text(": a bit sadder")
        expect(queue.button("Send 0 staged")).to_be_disabled()
    assert room.sent == []


def test_a_long_enum_is_searched_and_rows_beyond_the_first_are_fetched(lab, room, server, first_cell):
    kinds = [f"kind_{n}" for n in range(40)] + ["lost_card"]
    room.folder.write(
        "skills/sort.yaml", f"name: sort\nprompt: Sort {{{{id}}}}\noutput_schema: {{kind: {{enum: {kinds}}}}}"
    )
    server.otherwise = lambda request: says({"kind": "kind_0"})
    check = "print(batch.frame.dropna(subset='reviewed')[['id', 'ai_output.kind', 'reviewed']].values.tolist())"
    with lab.open(room.folder.path, [first_cell, mapping([f"T{n}" for n in range(120)], "skill('sort')"), check]) as nb:
        queue = opened(nb)
        queue.press("a", "End")
        expect(queue.root.get_by_role("region", name="Row")).to_contain_text("T119")
        expect(queue.button("Skip for good")).to_be_disabled()
        queue.press("/")
        nb.page.keyboard.type("card lo")
        queue.press("Enter", "Control+Enter")
        expect(queue.root).to_contain_text("Sent 2 of 2 decisions.")
        expect(nb.run(2)).to_contain_text("[['T0', 'kind_0', 'confirmed'], ['T119', 'lost_card', 'corrected']]")
    assert len(server.requests) == 120


def test_a_sent_row_of_a_long_queue_shows_the_edit_that_went_out(lab, room, first_cell):
    with lab.open(room.folder.path, [first_cell, mapping([f"T{n}" for n in range(102)])]) as nb:
        queue = opened(nb)
        queue.edit("50 euros")
        queue.press("r")
        expect(queue.messages).to_contain_text("your edit would be lost")
        queue.press("a", "Control+Enter")
        expect(queue.root).to_contain_text("Sent 1 of 1 decision.")
        queue.press("Home")
        expect(queue.root.get_by_role("region", name="Row")).to_contain_text("50 euros")
    assert room.sent == [("T0", 1, "50 euros")]


def test_offline_rows_are_decided_and_labelled_by_their_keys(lab, example, first_cell):
    start = "import pandas as pd\nbatch = na.load().pipeline('topics').map(pd.read_csv('messages.csv'))\nbatch.review()"
    check = "batch.frame.loc[6:, ['status', 'ai_output.topic', 'model_output.topic']].values.tolist()"
    with lab.open(example.path, [first_cell, start, f"print({check})"]) as nb:
        queue = opened(nb)
        expect(queue.row).to_contain_text("Index 6 waiting")
        expect(queue.root).to_contain_text("0 of 3 decided")
        queue.button("Next").click()
        expect(queue.root.get_by_role("region", name="Row")).to_contain_text("We are moving next week.")
        queue.button("Approve").dblclick(delay=120)
        expect(queue.row).to_contain_text("Index 8 waiting")
        queue.button("Skip for good").click()
        expect(queue.row).to_contain_text("Index 6 waiting")
        queue.press(queue.button("product").get_attribute("aria-keyshortcuts"))
        queue.button("Send 3 staged").click()
        expect(queue.root).to_contain_text("8 completed, 1 skipped")
        expect(nb.run(2)).to_contain_text(
            "[['completed', 'product', 'delivery'], ['completed', 'delivery', 'delivery'], "
            "['skipped', 'product', 'product']]"
        )
        assert nb.foreign == []


def test_a_waiting_parent_lists_its_items_and_then_shows_how_it_ended(lab, folder, server, first_cell):
    inbox = Inbox(folder, server)
    start = f"na.load().pipeline('morning').run({{'emails': {inbox.emails('AB')}}}, live=True, key='today')"
    with lab.open(folder.path, [first_cell, start]) as nb:
        queue = opened(nb)
        expect(queue.root).to_contain_text("0 of 2 decided")
        expect(queue.root).to_contain_text("morning (run ")
        queue.button("Approve").dblclick(delay=120)
        expect(queue.root).to_contain_text("0 of 2 decided, 1 staged")
        queue.button("Skip for good").click()
        queue.button("Send 2 staged").click()
        expect(queue.output).to_contain_text("digest completed")
    assert (inbox.mailed, inbox.digests) == ("A", [["completed", "skipped"]])


def test_a_map_shows_its_progress_and_leaves_nothing_of_it(lab, room, first_cell):
    room.server.otherwise = lambda request: says({"reply": "Sorry."})._replace(delay=1)
    slowly = mapping("ABC").replace("key='id'", "key='id', concurrency=1")
    with lab.open(room.folder.path, [first_cell, slowly]) as nb:
        nb.run(0)
        nb.start(1)
        expect(nb.output(1).locator(".na:has(progress[value='1'][max='3'])")).to_contain_text("1/3")
        expect(Queue(nb).row).to_contain_text("A waiting")
        expect(nb.output(1)).not_to_contain_text("/3")
