//! Reading a catalog, and making one from what the clouds' tools print.

use crate::support::prices::*;
use crate::support::*;

fn swappable() -> Scenario {
    cluster![priced_pool("general"), oversized()]
}

fn saving(run: Run) -> Value {
    run.json()["commands"][0]["saving"].clone()
}

#[test]
fn the_flag_comes_before_the_config_and_that_before_the_input() {
    let priced_at =
        |price: f64| catalog().set("types.c2.prices.on-demand", price).0.to_string().into_bytes();
    let scenario = swappable()
        .with(catalog())
        .file("own.json", priced_at(0.3))
        .file("flag.json", priced_at(0.1));
    let scenario = scenario.config("catalog: own.json");
    assert_eq!(saving(scenario.ask("plan -o json")), 0.6);
    assert_eq!(saving(scenario.ask("plan -o json --config mortise.yaml")), 0.5);
    let plan = scenario.ask("plan -o json --config mortise.yaml --catalog flag.json").json();
    assert_eq!(
        json!([plan["commands"][0]["saving"], plan["catalog"]["source"]]),
        json!([0.7, "flag.json"])
    );
}

#[test]
fn a_dump_carries_the_catalog_with_its_source_and_age() {
    let scenario = swappable().file("prices.json", catalog().0.to_string().into_bytes());
    let direct = scenario.ask("plan -o json --catalog prices.json").json();
    let dump = scenario.ask("dump --catalog prices.json").ok();
    let again = scenario.plan_from(dump.as_bytes()).unwrap().json;
    assert_eq!((&again["catalog"], &again["commands"]), (&direct["catalog"], &direct["commands"]));
    assert_eq!(
        json!([again["catalog"]["source"], again["catalog"]["observedAt"]]),
        json!(["prices.json", ago(180)])
    );
}

#[test]
fn a_broken_catalog_is_an_error_with_its_line() {
    let sound = "apiVersion: mortise/v1\nkind: Catalog\nzones: [a]\ntypes:\n  c2:\n    capacity: {cpu: 2, memory: 8Gi}\n    prices: {on-demand: 0.2}\n";
    for (right, wrong, parts) in [
        ("0.2", "-1", ["prices.yaml:7", "not a price"]),
        ("0.2", "{b: 0.2}", ["prices.yaml:7", "zone"]),
        ("on-demand", "ondemand", ["prices.yaml:7", "did you mean \"on-demand\""]),
        ("cpu: 2, ", "", ["prices.yaml:6", "needs cpu and memory"]),
        ("prices:", "price:", ["prices.yaml:7", "price"]),
        ("kind: Catalog", "kind: Fact", ["prices.yaml", ""]),
    ] {
        let scenario = swappable().file("prices.yaml", sound.replace(right, wrong).into_bytes());
        assert_has(&scenario.ask("plan --catalog prices.yaml").refused(), &parts);
    }
}

fn ec2_type(name: &str, cpus: u32, mib: u32, architecture: &str) -> Value {
    json!({
        "InstanceType": name, "SupportedUsageClasses": ["on-demand", "spot"], "Hypervisor": "nitro",
        "ProcessorInfo": {"SupportedArchitectures": [architecture], "Manufacturer": "Intel"},
        "VCpuInfo": {"DefaultVCpus": cpus}, "MemoryInfo": {"SizeInMiB": mib},
        "NetworkInfo": {"MaximumNetworkInterfaces": 3, "Ipv4AddressesPerInterface": 10},
    })
}

fn product(name: &str, region: &str, system: &str, price: &str) -> Value {
    let attributes = json!({
        "instanceType": name, "regionCode": region, "operatingSystem": system, "preInstalledSw": "NA",
        "capacitystatus": "Used", "tenancy": "Shared", "marketoption": "OnDemand",
    });
    json!({
        "product": {"productFamily": "Compute Instance", "attributes": attributes},
        "terms": {"OnDemand": {"offer": {"priceDimensions": {"rate": {"pricePerUnit": {"USD": price}}}}}},
    })
}

fn price_list(products: &[Value]) -> String {
    json!({"PriceList": Vec::from_iter(products.iter().map(Value::to_string))}).to_string()
}

fn aws_files() -> Folder {
    let folder = Folder::new();
    let mut gpu = ec2_type("g5.xlarge", 4, 16384, "x86_64");
    gpu["GpuInfo"] = json!({"Gpus": [{"Name": "A10G", "Manufacturer": "NVIDIA", "Count": 1}]});
    let types = [
        ec2_type("m5.large", 2, 8192, "x86_64"),
        ec2_type("m7g.large", 2, 8192, "arm64"),
        ec2_type("mac2.metal", 8, 16384, "arm64_mac"),
        gpu,
    ];
    folder.write("types.json", json!({"InstanceTypes": types}).to_string());
    let offered = [("m5.large", "a"), ("m5.large", "b"), ("m7g.large", "a")].map(|(name, zone)| {
        json!({"InstanceType": name, "LocationType": "availability-zone", "Location": format!("eu-west-1{zone}")})
    });
    folder.write("zones.json", json!({"InstanceTypeOfferings": offered}).to_string());
    let spot = [("Linux/UNIX", "0.04", 1), ("Linux/UNIX", "0.09", 600), ("Windows", "0.2", 0)].map(|(system, price, age)| {
        json!({"InstanceType": "m5.large", "AvailabilityZone": "eu-west-1a", "ProductDescription": system, "SpotPrice": price, "Timestamp": ago(age)})
    });
    folder.write("spot.json", json!({"SpotPriceHistory": spot}).to_string());
    let products = [
        ("m5.large", "Linux", "0.107"),
        ("m5.large", "Windows", "0.199"),
        ("m7g.large", "Linux", "0.091"),
    ];
    folder.write(
        "prices.json",
        price_list(
            &products.map(|(name, system, price)| product(name, "eu-west-1", system, price)),
        ),
    );
    folder
}

#[test]
fn a_catalog_fits_its_schema() {
    let run = aws_files().run("catalog -o json spot.json prices.json zones.json types.json");
    assert_fits_schema("catalog", &run.json());
}

#[test]
fn what_aws_prints_becomes_the_types_that_its_provider_would_have() {
    let run = aws_files().run("catalog -o json spot.json prices.json zones.json types.json");
    assert_has(&run.stderr, &["no price or no zone for g5.xlarge"]);
    let catalog: Value = serde_json::from_str(&run.stdout).unwrap();
    let types = &catalog["types"];
    assert_eq!(
        json!([catalog["currency"], catalog["sizing"], types["mac2.metal"]]),
        json!(["USD", "aws", null])
    );
    assert_eq!(
        types["m5.large"]["capacity"],
        json!({"cpu": "2", "memory": "7577Mi", "pods": "29"})
    );
    assert_eq!(
        types["m5.large"]["prices"],
        json!({"on-demand": 0.107, "spot": {"eu-west-1a": 0.04}})
    );
    assert_eq!(types["m7g.large"]["capacity"]["memory"], "7518Mi");
    assert_eq!(types["m7g.large"]["labels"]["karpenter.k8s.aws/instance-generation"], "7");
    assert_eq!(types["g5.xlarge"]["capacity"]["nvidia.com/gpu"], "1");
}

#[test]
fn an_imported_aws_type_has_the_room_that_the_providers_formula_leaves() {
    let printed = aws_files().run("catalog types.json zones.json prices.json").stdout;
    let swap = |memory: &str| {
        let requests = json!({"cpu": "1930m", "memory": memory});
        let node = priced("n", 8, &[])
            .pods([pod("web").set("spec.containers.0.resources.requests", requests)]);
        let pool = priced_pool("general").requiring(INSTANCE_TYPE, &["m5.large"]);
        let scenario =
            cluster![pool, node.drifted()].file("catalog.yaml", printed.clone().into_bytes());
        scenario.ask("plan -o json --catalog catalog.yaml").json()["commands"][0]["launches"][0]["instanceType"].clone()
    };
    assert_eq!([swap("6903Mi"), swap("6904Mi")], [json!("m5.large"), Value::Null]);
}

#[test]
fn the_public_price_list_gives_what_the_cli_gives() {
    let (folder, listed) = (aws_files(), product("m5.large", "eu-west-1", "Linux", "0.107"));
    let index = json!({"products": {"SKU": listed["product"]}, "terms": {"OnDemand": {"SKU": listed["terms"]["OnDemand"]}, "Reserved": {}}});
    folder.write("index.json", index.to_string());
    let printed = folder.run("catalog -o json types.json zones.json index.json").stdout;
    assert_eq!(
        serde_json::from_str::<Value>(&printed).unwrap()["types"]["m5.large"]["prices"],
        json!({"on-demand": 0.107})
    );
}

#[test]
fn a_part_that_is_missing_or_ambiguous_is_named() {
    let folder = aws_files();
    folder.write("other.json", price_list(&[product("m5.large", "us-east-1", "Linux", "0.096")]));
    folder.write("page.json", json!({"InstanceTypes": [], "NextToken": "more"}).to_string());
    folder.write("table.txt", "INSTANCETYPES  m5.large\n");
    folder.write("cut.json", "{\n\"InstanceTypes\": [\n{\"InstanceType\": \"m5.large\"}]}");
    folder.write("empty.json", "");
    for (files, parts) in [
        ("zones.json prices.json", ["sizes are missing", "describe-instance-types"]),
        ("types.json prices.json", ["zones of eu-west-1 are missing", "availability-zone"]),
        ("types.json zones.json prices.json other.json", ["several regions", "--region"]),
        ("types.json zones.json prices.json --region eu-wset-1", ["region", "eu-west-1"]),
        ("page.json", ["InstanceTypes", "the last is missing"]),
        ("table.txt", ["table.txt:1", "--output json"]),
        ("cut.json", ["cut.json:3", "SupportedUsageClasses"]),
        ("empty.json", ["empty.json", "it is empty"]),
    ] {
        assert_has(&folder.run(&format!("catalog {files}")).refused(), &parts);
    }
}

#[test]
fn what_azure_prints_becomes_the_types_that_its_provider_would_have() {
    let sku = |name: &str, cpus: &str| {
        let capabilities = [("vCPUs", cpus), ("MemoryGB", "8")]
            .map(|(name, value)| json!({"name": name, "value": value}));
        json!({
            "name": name, "resourceType": "virtualMachines", "capabilities": capabilities,
            "locationInfo": [{"location": "WestEurope", "zones": ["1", "2"]}],
            "restrictions": [{"type": "Zone", "restrictionInfo": {"zones": ["2"]}}],
        })
    };
    let price = |product: &str, sku: &str, price: f64| {
        json!({
            "armRegionName": "westeurope", "armSkuName": "Standard_D2s_v5", "serviceName": "Virtual Machines", "type": "Consumption",
            "productName": product, "skuName": sku, "meterName": sku, "retailPrice": price, "currencyCode": "EUR",
        })
    };
    let first = json!({"Items": [price("Dsv5 Series", "D2s v5", 0.115), price("Dsv5 Series Windows", "D2s v5", 0.2)], "NextPageLink": "more"});
    let last = json!({"Items": [price("Dsv5 Series", "D2s v5 Spot", 0.02), price("Dsv5 Series", "D2s v5 Low Priority", 0.01)], "NextPageLink": null});
    let folder = Folder::new();
    folder.write(
        "skus.json",
        json!([
            sku("Standard_D2s_v5", "2"),
            sku("Standard_B1ms", "1"),
            sku("Standard_E4-2s_v5", "4")
        ])
        .to_string(),
    );
    folder.write("prices.json", format!("{first}\n{last}"));
    let catalog = folder.run("catalog -o json skus.json prices.json").json();
    let entry = &catalog["types"]["Standard_D2s_v5"];
    assert_eq!(catalog["types"].as_object().unwrap().len(), 1);
    assert_eq!(
        json!([catalog["zones"], catalog["currency"]]),
        json!([["westeurope-1", "westeurope-2"], "EUR"])
    );
    assert_eq!(entry["prices"], json!({"on-demand": 0.115, "spot": 0.02}));
    assert_eq!(entry["unavailable"]["spot"], json!(["westeurope-2"]));
    assert_eq!(entry["overhead"], json!({"cpu": "100m", "memory": "2593Mi"}));
    assert_eq!(entry["labels"]["karpenter.azure.com/sku-version"], "5");
}

#[test]
fn a_price_of_kwok_keeps_every_digit() {
    let requirements = [(CAPACITY_TYPE, "spot"), ("topology.kubernetes.io/zone", "z")]
        .map(|(key, value)| json!({"key": key, "values": [value]}));
    let offering = json!({"Price": 0.019_003_238_553_599_998, "Requirements": requirements});
    let folder = Folder::new();
    folder.write("types.json", json!([{"name": "c-1x", "offerings": [offering], "resources": {"cpu": "1", "memory": "2Gi"}}]).to_string());
    assert_has(
        &folder.run("catalog types.json").ok(),
        &["0.019003238553599998", "instance-family: c", "100m"],
    );
}

#[test]
fn the_plan_shows_a_swap_with_its_saving_and_the_age_of_the_prices() {
    let scenario = swappable().with(catalog());
    assert_has(
        &scenario.ask("plan").ok(),
        &["replace with c2", "saving 0.600 an hour", "3 hours old"],
    );
}

#[test]
fn the_plan_says_when_no_prices_are_known() {
    let scenario = swappable();
    assert_has(&scenario.ask("plan").ok(), &["No prices are known"]);
}

#[test]
fn two_configs_with_different_catalogs_are_not_compared() {
    let folder = Folder::new();
    folder.write("dump.json", cluster![priced_pool("general"), priced("n", 8, &["1"])].json());
    for (name, price) in [("a", 0.2), ("b", 0.3), ("c", 0.2)] {
        let catalog = catalog().set("types.c2.prices.on-demand", price);
        folder.write(&format!("{name}.json"), catalog.0.to_string());
        folder.write(&format!("{name}.yaml"), format!("{{version: 1, catalog: {name}.json}}"));
    }
    let compare =
        |more| folder.run(&format!("simulate -f dump.json --for 1h --config a.yaml {more}"));
    assert_has(&compare("--against b.yaml").stderr, &["two different catalogs", "--catalog"]);
    let statuses = ["--against b.yaml", "--against b.yaml --catalog b.json", "--against c.yaml"];
    assert_eq!(statuses.map(|more| compare(more).status), [2, 0, 0]);
}
