network: {subnet: 10.21.99.0/24}
services:
  workload: {image: shell}
test_composer: [checks]
