conda: { tools: [bash, coreutils], server: [postgresql=18.4] }
