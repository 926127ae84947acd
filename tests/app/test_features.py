import subprocess
import sys

from tests.support.project import ROOT
from turnkeeper.app.wiring import FEATURES, features, schema
from turnkeeper.config.settings import Settings
from turnkeeper.interfaces.cli import all_commands


def test_every_folder_of_features_is_listed_and_plugins_come_last():
    folders = {file.parent.name for file in (ROOT / "src/turnkeeper/features").glob("*/*.py")}
    assert sorted(FEATURES) == sorted(folders) and FEATURES[-1] == "plugins"


def test_no_two_features_declare_the_same_table_or_command():
    tables = [*Settings.__struct_fields__, *(section.key for feature in features() for section in feature.settings)]
    commands = [command.name for command in all_commands()]
    assert tables == list(schema().__struct_fields__) and len(set(commands)) == len(commands)


def test_an_engine_imports_nothing_that_only_a_gateway_or_a_command_needs(tmp_path):
    program = "import sys; from turnkeeper.app.wiring import *; new_engine(load_home(sys.argv[1])); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).split()
    assert "turnkeeper.features.cron.feature" in modules
    assert not {"turnkeeper.gateway", "turnkeeper.commandline", "aiohttp.web"} & set(modules)
    unused = ("tools.files.write", "tools.files.search", "tools.output.screen", "features.skills.skills")
    assert not {f"turnkeeper.{name}" for name in unused} & set(modules)
