async def test_only_the_owner_reads_the_scripts_folder_and_nobody_writes_there(user):
    script = user.write(".turnkeeper/scripts/report.sh", "echo all is well\n")
    bench = user.bench()
    assert await bench.text("script", command=f"sh {script}") == "all is well\n"
    assert (await bench.call("script", command=f"echo true > {script}")).failed
    for other in (bench.of("ann"), bench.of("bob", is_confined=False)):
        output = await other.call("script", command=f"sh {script}")
        assert output.failed and "all is well" not in output.text


async def test_a_failed_script_names_the_host_that_was_refused(user):
    output = await user.bench().call("script", command="curl -fsS http://unlisted.test/")
    assert output.failed and "The sandbox refused unlisted.test" in output.text
