import logging
import os
import sys

from rlsweep_core.errors import InvalidInput
from rlsweep_operator.config import Config
from rlsweep_operator.kube import Kube
from rlsweep_operator.service import Service


def main() -> int:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("rlsweep_operator").setLevel(logging.INFO)
    try:
        config = Config.from_environment(os.environ)
    except InvalidInput as error:
        print(error, file=sys.stderr)
        return 2
    Service(config, Kube.connect()).run()
    return 0


if __name__ == "__main__":
    # An orderly exit would shut thread pools under the passes in progress, which would report that as a fault.
    os._exit(main())
