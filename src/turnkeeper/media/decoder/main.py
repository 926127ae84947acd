"""The script of a decoder process. Arguments: two descriptors, a time limit, the request, and the import path."""

import os
import sys
from types import ModuleType


def main() -> None:
    given, output, seconds, request, *path = sys.argv[1:]
    sys.path += [folder for folder in path if folder not in sys.path]
    # The real package imports the whole runtime, which takes longer than most decoding.
    package = sys.modules["turnkeeper"] = ModuleType("turnkeeper")
    package.__path__ = [__file__.rsplit("/", 3)[0]]
    # openpyxl would import numpy if it is installed, which is slow and reserves much address space.
    sys.modules["numpy"] = None  # type: ignore[assignment]

    from turnkeeper.media.decoder.answering import answer
    from turnkeeper.media.decoder.confinement import confine

    confine(int(seconds), [*sys.path, *package.__path__])
    with os.fdopen(int(output), "wb") as file:
        file.write(answer(int(given), request))
    os._exit(0)  # freeing a large document object by object would only take time


if __name__ == "__main__":
    main()
