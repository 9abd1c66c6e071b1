from support import wide

import devemu


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_a_policy_sees_only_what_thread_declares(boot):
    class Looking(devemu.Policy):
        def allocate(self, thread):
            assert isinstance(thread, devemu.Thread)
            assert public(thread) == public(devemu.Thread) | set(devemu.Thread.__annotations__)
            return self.by_arrival(thread)

    assert boot(policy=Looking).run(wide(1), schedulers=1, threads=2).ok
