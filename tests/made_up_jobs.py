"""Random MPI jobs as traces, with the waits that went into them. Each call has a region of its own."""

import random
from collections import Counter
from pathlib import Path

EPOCH = 1_800_000_000 * 10**9
NESTED, VALUE, GLOBAL = 276, 65, 576
TYPES = {int: 1, str: 3, bytes: 0}
CONTEXT = {"region": NESTED, "mpi.function": NESTED, "mpi.comm.list": 64, "mpi.comm": 64}


class Stream:
    """The text of one .cali file."""

    def __init__(self):
        self.lines, self.nodes = [], {}

    def node(self, attribute, data, parent=None):
        if (key := (attribute, data, parent)) not in self.nodes:
            self.nodes[key] = len(self.nodes) + 20
            text = "".join(f"{byte:x}:" for byte in data) if isinstance(data, bytes) else data
            above = "" if parent is None else f",parent={parent}"
            self.lines.append(f"__rec=node,id={self.nodes[key]},attr={attribute},data={text}{above}")
        return self.nodes[key]

    def attribute(self, name, value, properties):
        return self.node(8, name, self.node(10, properties, TYPES[type(value)]))

    def record(self, kind, values):
        tip, own = None, {}
        for name, value in values.items():
            attribute = self.attribute(name, value, CONTEXT.get(name, VALUE if kind == "ctx" else GLOBAL))
            if name in CONTEXT or kind != "ctx":
                tip = self.node(attribute, value, tip)
            else:
                own[attribute] = value
        fields = [f"ref={tip}"] * (tip is not None)
        fields += [f"attr={'='.join(map(str, own))},data={'='.join(map(str, own.values()))}"] * bool(own)
        self.lines.append(",".join([f"__rec={kind}", *fields]))


class Job:
    def __init__(self, seed, steps=25):
        self.random = random.Random(seed)
        self.size = self.random.randint(2, 5)
        ranks = range(self.size)
        # By id: the world, a duplicate, and two others with the same members.
        others = self.random.sample(ranks, self.random.randint(2, self.size))
        self.communicators = [list(ranks), list(ranks), others, others]
        self.now, self.records = [0] * self.size, [[] for _ in ranks]
        self.posted, self.operations, self.calls = Counter(), Counter(), 0
        # By (call, region, for_rank): the nanoseconds.
        self.waits, self.messages = {}, Counter()
        for rank in ranks:
            self.call(rank, "MPI_Init", 10**6)
        for _ in range(steps):
            self.random.choice([self.exchange, self.exchange, self.collective])()
        for rank in ranks:
            self.call(rank, "MPI_Finalize")

    def work(self, rank):
        self.now[rank] += self.random.randrange(1, 10**7)
        return self.now[rank]

    def call(self, rank, name, until=0, inside=(), late=None):
        """It lasts at least until a time, up to which it has waited for the rank that is `late`."""
        self.calls += 1
        region, begin = {"region": f"c{self.calls}"}, self.now[rank]
        if late not in (None, rank) and until > begin:
            self.waits[name, region["region"], late] = until - begin
        end, within = max(begin, until) + 1000, {**region, "mpi.function": name}
        self.records[rank] += [(begin, {**region, "event.begin#mpi.function": name})]
        self.records[rank] += [(end, {**within, **values}) for values in inside]
        self.records[rank] += [(end + 10, {**within, "event.end#mpi.function": name})]
        self.now[rank] = end + 20

    def on(self, number, rank):
        members = self.communicators[number]
        listed = {"mpi.comm.list": b"".join(one.to_bytes(4, "little") for one in members)} if number > 1 else {}
        return {**listed, "mpi.comm": number + 10 * rank, "mpi.comm.id": number, "mpi.comm.size": len(members)}

    def exchange(self):
        """Some ranks send to one, which posts its receives in turn, and completes them in any order."""
        to, sent, choose = self.random.choice(self.communicators[2]), [], self.random.choice
        for _ in range(self.random.randint(1, 5)):
            number, tag = self.random.randrange(4), self.random.randrange(2)
            members = self.communicators[number]
            sender = choose([rank for rank in members if rank != to])
            common = {"mpi.msg.tag": tag, "mpi.msg.size": 8}
            sent.append(
                (self.work(sender), sender, {**self.on(number, to), **common, "mpi.msg.src": members.index(sender)})
            )
            self.call(
                sender, "MPI_Isend", inside=[{**self.on(number, sender), **common, "mpi.msg.dst": members.index(to)}]
            )
            self.messages[sender, to] += 1
        if self.random.random() < 0.3:
            time, sender, values = sent[0]
            found = {"mpi.probe.src.world": sender, "mpi.probe.tag": values["mpi.msg.tag"], "mpi.order": self.post(to)}
            of_communicator = {name: value for name, value in values.items() if name.startswith("mpi.comm")}
            self.call(to, "MPI_Probe", time, [{**of_communicator, **found}], sender)
        posted = self.work(to)
        sent = [(time, sender, {**values, "mpi.order": self.post(to)}) for time, sender, values in sent]
        self.random.shuffle(sent)
        while count := self.random.randint(bool(sent), len(sent)):
            done, sent = sent[:count], sent[count:]
            time, sender, _ = max(done, key=lambda one: one[0])
            age = {"mpi.recv.age.ns": max(self.work(to), time) + 1000 - posted + 5000}
            self.call(to, "MPI_Waitall", time, [{**values, **age} for *_, values in done], sender)

    def post(self, rank):
        self.posted[rank] += 1
        return self.posted[rank]

    def collective(self):
        number, pattern = self.random.randrange(4), self.random.randint(1, 4)
        members, order = self.communicators[number], self.operations[number]
        self.operations[number] += 1
        root, is_blocking = self.random.choice(members), self.random.random() < 0.7
        name = ["Barrier", "Allgather", "Bcast", "Reduce"][pattern - 1]
        arrivals = {rank: self.work(rank) for rank in members}
        last = max(members, key=arrivals.get)
        for rank in members:
            late = root if name == "Bcast" else rank if name == "Reduce" and rank != root else last
            values = {**self.on(number, rank), "mpi.coll.type": pattern, "mpi.order": order}
            values |= {"mpi.coll.root": members.index(root)} if pattern > 2 else {}
            if is_blocking:
                self.call(rank, f"MPI_{name}", arrivals[late], [values], late)
            else:
                self.call(rank, f"MPI_I{name.lower()}", inside=[values])
                self.work(rank)
                self.call(
                    rank, "MPI_Wait", arrivals[late], [{**self.on(number, rank), "mpi.coll.completed": order}], late
                )

    def write(self, folder, keep=lambda rank, records: records, error=0, facts=lambda rank: {}, ranked_from=0):
        """Each rank has a clock of its own, whose readings of the true one are off by up to `error`."""
        Path(folder).mkdir()
        for rank in range(self.size):
            stream, rate = Stream(), self.random.choice([1, 2])
            for time, values in (kept := keep(rank, self.records[rank])):
                known = {"mpi.rank": rank} if time >= ranked_from else {}
                stream.record("ctx", {"os.tid": 100, **values, "time.offset.ns": rate * time, **known})
            off = self.random.randint(-error, error)
            clock = " ".join(f"{rate * time}:{EPOCH + time + off}:{error}" for time in (0, 10**10))
            start = {"starttime.sec": EPOCH // 10**9 + self.random.randint(-9999, 9999), "starttime.nsec": 0}
            run = {"hostname": f"h{rank}", "os.pid": 100, "mpi.world.size": self.size, "cali.run.rank": rank}
            reason = "exit" if kept == self.records[rank] else "SIGTERM"
            stream.record(
                "globals", {**start, **run, "cali.run.clock": clock, "cali.end.reason": reason, **facts(rank)}
            )
            if kept:
                Path(folder, f"{rank}.cali").write_text("\n".join(stream.lines) + "\n")
