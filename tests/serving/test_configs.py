from flawscope.serving import configs


def test_the_committed_configs_are_the_generated_ones():
    folders = (configs.models_folder(), configs.ensembles_folder())
    committed = {path: path.read_text() for folder in folders for path in folder.glob("*/config.pbtxt")}
    assert committed == configs.generate(), "run: python -m flawscope.serving.configs"
