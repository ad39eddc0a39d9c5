from hypothesis import given
from hypothesis import strategies as st

from jobmeter.schedulers.pbs import allocation


@given(st.lists(st.tuples(st.sampled_from(["a", "b", "ab"]), st.integers(0, 64)), min_size=1))
def test_a_node_takes_the_chunks_that_lie_on_it(chunks):
    exec_vnode = "+".join(f"({host}[0]:ncpus={n}+{host}[1]:ncpus=1)" for host, n in chunks)
    exec_host = "+".join(f"{host}.example.org:15002/0*{n}" for host, n in chunks)
    vnodes = allocation.own_vnodes(exec_vnode, allocation.hosts(exec_host), "a.example.org")
    share = sum(int(vnode.resources.ncpus) for vnode in vnodes)
    assert share == sum(n + 1 for host, n in chunks if host == "a")
