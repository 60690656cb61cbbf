"""The state machine, under every order of signals and faults. The expectations are kept apart from it."""

from dataclasses import replace

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from flawscope_station.handshake import Code, Fault, Handshake, Job, Outcome, Signals

DEADLINE = 1.0
MASTERS = st.sampled_from([None, None, None, "good", "bad"])


def verdict(name, part_id=""):
    return Outcome({"verdict": name, "part": part_id})


class Line(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now, self.signals, self.parts = 0.0, Signals(enable=True), 0
        self.started, self.ended, self.unanswered = [], {}, []
        self.passed_in_time, self.unacknowledged, self.must_be_locked = set(), None, False
        self.shake = Handshake(DEADLINE, 3, self.on_start, self.on_end)
        self.shake.signal(self.now, self.signals)

    def on_start(self, cycle):
        assert len(self.started) == len(self.ended) and not self.unacknowledged and not self.must_be_locked
        self.started.append(cycle)
        self.unanswered.append(cycle)

    def on_end(self, cycle, outcome):
        assert cycle.number not in self.ended
        self.ended[cycle.number] = outcome
        self.unacknowledged = cycle if cycle.signalled else None

    def job(self, master):
        self.parts += 1
        return Job(1, f"part {self.parts}", master)

    @rule(
        flipped=st.sets(st.sampled_from(["trigger", "acknowledge"]))
        | st.sets(st.sampled_from(["trigger", "acknowledge", "enable", "clear_error", "unlock"])),
        master=MASTERS,
    )
    def plc_writes(self, flipped, master):
        self.signals = replace(self.signals, job=self.job(master), **{x: not vars(self.signals)[x] for x in flipped})
        rising = {name for name in flipped if vars(self.signals)[name]}
        self.unacknowledged = None if "acknowledge" in rising else self.unacknowledged
        self.must_be_locked &= "unlock" not in rising
        was_ready, count, missed = self.shake.ready, len(self.started), self.shake.missed_count
        self.shake.signal(self.now, self.signals)
        taken = len(self.started) - count
        assert taken + self.shake.missed_count - missed == ("trigger" in rising)
        if "trigger" in rising:
            assert self.shake.trigger_acknowledged == bool(taken) != self.shake.missed
            assert taken == (was_ready and self.signals.enable) or (taken and self.signals.enable)
            assert not taken or self.started[-1].job == self.signals.job

    @rule(master=MASTERS)
    def another_protocol_starts(self, master):
        self.shake.start(self.now, self.job(master))

    @precondition(lambda self: self.unanswered)
    @rule(data=st.data(), name=st.sampled_from(["pass", "pass", "review", "reject", "error", "PASSED?"]))
    def an_answer_comes_however_late(self, data, name):
        cycle = self.unanswered.pop(data.draw(st.integers(-len(self.unanswered), -1)))
        if name == "pass" and cycle.job.master == "bad":
            self.must_be_locked = True
        elif name == "pass" and self.now < cycle.started + DEADLINE:
            self.passed_in_time.add(cycle.number)
        self.shake.finish(self.now, cycle, verdict(name, cycle.job.part_id))

    @rule(seconds=st.sampled_from([0.01, 0.3, 0.3, 0.7, 1.0, 2.5]))
    def time_passes(self, seconds):
        self.now += seconds
        self.shake.tick(self.now)
        if seconds > 2:  # It hung.
            self.passed_in_time.clear()

    @invariant()
    def each_cycle_ends_by_its_deadline(self):
        assert all(x.number in self.ended or self.now < x.started + DEADLINE for x in self.started)
        assert [cycle.number for cycle in self.started] == list(range(1, len(self.started) + 1))

    @invariant()
    def a_result_is_held_until_acknowledged_and_is_of_the_last_part(self):
        cycle, outcome = self.shake.held or (None, None)
        assert cycle is self.unacknowledged
        if cycle:
            assert cycle is self.started[-1] and not self.shake.ready
            assert outcome.code == Code.ERROR or outcome.report["part"] == cycle.job.part_id
            assert outcome.code != Code.PASS or cycle.number in self.passed_in_time

    @invariant()
    def only_unlocking_unlocks(self):
        assert self.shake.locked == self.must_be_locked


TestLine = Line.TestCase
TestLine.settings = settings(max_examples=150, stateful_step_count=40)


def handshake():
    ended = []
    return Handshake(DEADLINE, 3, lambda _: None, lambda _, outcome: ended.append(outcome)), ended


def test_a_trigger_that_waited_out_a_hang_is_missed_and_a_later_one_is_taken():
    shake, _ = handshake()
    shake.signal(0, Signals(enable=True))
    shake.signal(10, Signals(enable=True, trigger=True))
    assert shake.missed and not shake.trigger_acknowledged
    shake.signal(11, Signals(enable=True))
    shake.signal(11, Signals(enable=True, trigger=True))
    assert shake.trigger_acknowledged and not shake.missed


def test_the_plcs_heartbeat_is_watched_from_its_first_beat():
    shake, _ = handshake()
    lost = []
    for now, beat in [(0, 0), (10, 0), (11, 1), (13, 1), (14.5, 1), (15, 2)]:
        shake.signal(now, Signals(heartbeat=beat))
        lost.append(shake.plc_lost)
    assert lost == [False, False, False, False, True, False]


def test_a_good_master_that_fails_is_an_error_but_locks_nothing():
    shake, ended = handshake()
    shake.finish(0.1, shake.start(0, Job(master="good")), verdict("reject"))
    assert (ended[0].code, shake.fault, shake.idle) == (Code.REJECT, Fault.GOOD_MASTER_FAILED, True)
