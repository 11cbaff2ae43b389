import subprocess
import sys

# Arrow imports pandas by itself, where it is installed, as soon as it converts any value.
SCRIPT = """
import sys, readers
assert "pandas" not in sys.modules

class Absent:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
from tests.readers.reading import read
print(read(sys.argv[1], types={"s": "list:int64"}).values)
"""


def test_the_readers_neither_import_nor_need_pandas(tmp_path, pytestconfig):
    (tmp_path / "a.csv").write_text("x,s\n1.5,1 2\n,3\n")
    command = [sys.executable, "-c", SCRIPT, tmp_path / "a.csv"]
    printed = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
    assert printed == "{'x': [1.5, None], 's': [[1, 2], [3]]}\n"
