from beacon import BeaconPlugin

beacon = BeaconPlugin()
