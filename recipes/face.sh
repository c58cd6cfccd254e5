#!/bin/sh
# Makes the shipped face model. Usage: recipes/face.sh NEW_DATA_FOLDER (it takes 1.2 GB)
set -eu
data=${1:?name a new folder for the training set}
dilo dataset --output "$data" --kind heads --identities 1000 --poses 16 --seed 0
dilo train "$data" --output "$(dirname "$0")/../dilo_backend/models/face.safetensors" \
    --preset face --config "$(dirname "$0")/face.toml" --validation 0 --up z --seed 0
