use super::*;

fn words_of(line: &str) -> Vec<String> {
    shlex::split(line).expect(line)
}

/// Each line has a secret in the place of `§`.
const WITH_SECRETS: &str = r#"
train --token=§ --lr 3
train --api-key § --lr 3
train --hf_token § --hub-token=§ --use_auth_token §
train -password § --db-pass § --clientSecret § --passphrase=§
train --wandb-key § --aws_secret_access_key § --credentials §
env HF_TOKEN=§ PGPASSWORD=§ MYSQL_PWD=§ OPENAI_API_KEY_2=§ train
docker run -e WANDB_API_KEY=§ --env=GITHUB_TOKEN=§ image
train logger.wandb.api_key=§ +db.password=§ ++hub.token=§ lr=3
train 'db={user:me,password:§}' --model_args pretrained=gpt2,token=§,dtype=half
train MODEL.HUB_TOKEN § SOLVER.LR 3
aws configure set aws_secret_access_key §
train --db postgres://me:§@host/db --cache=redis://:§@host:6379
train 'https://host/data?X-Amz-Credential=§&X-Amz-Signature=§&part=3'
train 'https://host/data?access_token=§&part=3'
train 'Server=host;AccountKey=§;Port=3' 'host=db password=§ port=3'
curl -H 'Authorization: §' -H 'X-Api-Key: §' '--header=Cookie: §' host
curl -u me:§ host
train --config '{"api_key": "§", "nested": {"password":"§"}, "lr": 3}'
train --config '{"headers":{"Authorization":"§"}}' '["--token", "§"]'
train --config '{"inner": "{\"token\": \"§\"}"}'
python -c 'login(token="§"); password = "§"; train(lr=3)'
sh -c 'HF_TOKEN=§ train --api-key § && echo done'
bash -lc 'export DB_PASSWORD="§"; train --token § | tee log'
sh -c "ssh host 'train --token=§ --lr 3'"
sh -c 'curl -H "Authorization: §" host'
sshpass -p § ssh -p 22 host
mysql -u me -p§ db
docker login -u me -p § registry
redis-cli -a § ping
train https://hooks.slack.com/services/§
"#;

const ORDINARY: &str = r#"
train --max-tokens 100 --tokenizer gpt2 --max_new_tokens=5 --tokens 4096 --token-budget 8192
train --pad-token '<pad>' --eos_token=END --mask-token MASK --eos-token-id 2 --top-k-per-token 8
train --key loss --sort-key=length --text_key text --num_key_value_heads 8 --keys a,b
train --token-file /run/token --password-stdin --secret-name db --api-key-env KEY --no-auth data
train --use-auth-token --lr 3 --token=True --forward-pass fused --pass 2 --author me
train model=hf_bert tokenizer.name=gpt2 data.max_tokens=5 hub.token='${oc.env:HF_TOKEN}'
train --revision 0123456789abcdef0123456789abcdef01234567 --run task-0123456789abcdefghijklmn
train https://host:8080/a@b?part=3 git@host:repo ssh://git@host/repo tcp://10.0.0.1:29500
mpirun -np 8 -p 22 env PWD=/job TOKENIZERS_PARALLELISM=false python -u token.py data
docker run -u 1000:1000 -p 80:80 image
sh -c 'mkdir -p out; train --token "$HF_TOKEN" --name "a  b" # it'\''s fine'
train '{"max_tokens": 100, "pad_token": "<pad>"}' 'The key is: practice' '' é
"#;

#[test]
fn each_usual_form_of_a_secret_is_masked_and_nothing_else() {
    let mut random = fastrand::Rng::with_seed(1);
    for line in WITH_SECRETS.trim().lines() {
        let expected = joined(&words_of(&line.replace('§', "REDACTED")));
        for length in [6, 12, 40] {
            let secret: String = (0..length).map(|_| random.alphanumeric()).collect();
            let stored = command_line(words_of(&line.replace('§', &secret)));
            assert_eq!(stored, expected, "{secret}");
        }
    }
}

#[test]
fn a_secret_with_spaces_or_punctuation_is_masked_whole() {
    for line in [
        "train --password 'open sesame&;,sesame'",
        "train '--password=open sesame&;,sesame'",
        "env 'PASSWORD=open sesame' train",
        r#"sh -c 'train --password "open sesame" --token=open,sesame'"#,
        r#"sh -c 'PASSWORD=open\ sesame train'"#,
        r#"train '{"password": "open \" sesame"}'"#,
        "curl -H 'Authorization: Basic sesame' -H 'Cookie: a=sesame; b=sesame'",
        "train postgres://me:open@sesame@host",
        "train --token -open-sesame",
        "train --password -sesame1",
        "train postgres://me:open/sesame@host/db",
        "train 'https://host/blob?sv=3&sig=sesame'",
        r#"train '{"secret": {"value": "sesame"}}'"#,
        r#"python -c 'os.environ["WANDB_API_KEY"] = "sesame"'"#,
        r#"python -c 'api_key = "sesame"'"#,
        r#"python -c 'wandb.login(key="sesame")'"#,
        "sh -c 'echo sesame | docker login -u me --password-stdin'",
        "train '-----BEGIN RSA PRIVATE KEY-----\nsesame\n-----END RSA PRIVATE KEY-----'",
    ] {
        let stored = command_line(words_of(line));
        assert!(!stored.contains("sesame"), "{stored}");
    }
}

#[test]
fn a_key_is_known_by_its_shape_or_by_being_random() {
    let random = "A1B2C3D4E5F6G7H8I9J0K1L2M3N4O5P6";
    for line in [
        "train hf_§",
        "train --x=ghp_§",
        "train github_pat_§",
        "train a,sk-§",
        "train sk-ant-api03-§",
        "train xoxb-§",
        "train AKIA§",
        "train eyJ§.eyJ§.§",
        "train --header 'Bearer §'",
        "train --key §",
        "env HF_TOKEN_PROD=§",
        "wandb login --relogin §",
        "git clone https://§@host/repo",
        "train 'https://host/blob?sv=3&sig=§%3D'",
    ] {
        let stored = command_line(words_of(&line.replace('§', random)));
        assert!(!stored.contains(&random[..8]), "{stored}");
    }
}

#[test]
fn ordinary_arguments_are_kept() {
    for line in ORDINARY.trim().lines() {
        assert_eq!(command_line(words_of(line)), joined(&words_of(line)));
    }
}

#[test]
fn a_secret_is_masked_before_the_line_is_cut() {
    let padding = "x".repeat(MAX_COMMAND_CHARACTERS - 20);
    let stored = command_line([&padding, "https://me:sesame-sesame@host"]);
    assert!(stored.ends_with(" https://me:REDACTED"), "{stored}");
}

#[test]
fn no_text_upsets_the_masking() {
    let parts: Vec<&str> = r#"token|-p|-u|-c|mysql|=|:|"|'|\| |é|://|@|,|--|$|{"#
        .split('|')
        .collect();
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..500 {
        let mut word = || -> String {
            let length = random.usize(..10);
            (0..length)
                .flat_map(|_| random.choice(&parts).copied())
                .collect()
        };
        let stored = command_line([word(), word(), word()]);
        assert_eq!(words_of(&stored).len(), 3, "{stored}");
    }
}

#[test]
fn a_child_keeps_its_program_and_its_script() {
    for (line, expected) in [
        (
            "/bin/python3.12 -u train.py --lr 3",
            "/bin/python3.12 train.py",
        ),
        ("python -X dev -Wignore 'my job.py' x", "python 'my job.py'"),
        ("python -u -m vllm.serve x", "python -m vllm.serve"),
        ("python -umtorch.run x.py", "python -m torch.run"),
        ("python -Bc 'import x' y.py", "python -c"),
        ("python - x", "python -"),
        ("bash -e job.sh x", "bash job.sh"),
        ("sh -c 'x y.sh'", "sh"),
        ("java -Xmx1g -jar job.jar x", "java job.jar"),
        ("./solver x.py", "./solver"),
        ("python train.py 'a line that was cu", "python train.py"),
        ("", ""),
    ] {
        assert_eq!(without_arguments(line), expected);
    }
}

#[test]
fn a_childs_title_loses_its_arguments_too() {
    assert_eq!(without_arguments(&command_line(["worker --k 7"])), "worker");
    assert_eq!(
        without_arguments(&command_line(["/my job/run", "7"])),
        "'/my job/run'"
    );
}
